/** Each failure window, and what goes wrong in it. Apart from the scripts, so that `--help` loads none. */
export const WINDOW_DESCRIPTIONS = {
  'half-uncertain': 'the broker stores a half, and its reply is lost',
  'exit-before-decision': 'the sender is killed between the half and the decision',
  'exit-after-decision': 'the sender is killed between the decision and the commit',
  'end-request-lost': 'the commit never reaches the broker',
  'end-reply-lost': 'the broker takes the commit, and its reply is lost',
  'other-ledger': 'a check reaches a producer that has another ledger',
  'local-work-throws': 'the local work writes a row, then throws',
  'ledger-unavailable': 'the ledger goes down as a check arrives',
  'slow-transaction': 'the sender decides after its check was answered rollback',
  'consumer-redelivery': 'a consumer is killed after its work, and the message comes again',
} as const;

export type WindowName = keyof typeof WINDOW_DESCRIPTIONS;

export const WINDOW_NAMES = Object.keys(WINDOW_DESCRIPTIONS) as WindowName[];
