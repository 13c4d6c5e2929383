import type { Decision } from '../../model/script.js';

/**
 * Every reason for an answer. `wait` and `stuck` are both unknown to the broker: a wait can end by itself,
 * and only the user can help a half that is stuck.
 */
const REASONS = {
  committed: ['commit', 'committed in the database, and absent from the topic'],
  'already-delivered': ['rollback', 'already on the topic; the spare half is retired'],
  'rolled-back': ['rollback', 'rolled back in the database'],
  claimed: ['wait', 'another commit may be on its way'],

  // From a ledger.
  'no-marker': ['stuck', 'not sent by rmqtx'],
  'other-ledger': ['stuck', 'sent with another ledger'],
  'never-issued': ['stuck', 'this ledger has no record of the attempt'],
  'ledger-unreadable': ['wait', 'the ledger could not be read'],
  held: ['wait', 'held until rmqtx resolve'],
  'before-deadline': ['wait', 'its sender may still decide'],
  abandoned: ['rollback', 'the attempt was abandoned'],
  fenced: ['rollback', 'undecided past its deadline, and now fenced'],
  overtaken: ['wait', 'it changed while being fenced'],
  'committed-unverified': [
    'commit',
    'committed in the ledger; the topic could not be read, so a duplicate is possible',
  ],
  'cannot-settle': ['wait', 'committed in the ledger, but it could not be finished'],

  // From a service's table.
  'other-topic': ['stuck', 'not the topic given with --topic'],
  'other-tag': ['stuck', 'not the tag given with --tag'],
  'too-young': ['wait', 'younger than --min-age'],
  'no-key': ['stuck', '--key-from finds no key in it'],
  unparsable: ['stuck', 'its body cannot be parsed for --key-from'],
  'several-keys': ['stuck', 'several of its keys have rows, and they disagree'],
  'database-down': ['wait', 'the database did not answer'],
  'query-failed': ['stuck', 'the query failed'],
  'no-row': ['stuck', 'no row'],
  'no-row-yet': ['wait', 'no row, and younger than --on-missing asks'],
  'no-row-in-time': ['rollback', 'no row, and older than --on-missing allows'],
  'several-rows': ['stuck', 'the query returned several rows'],
  'other-key': ['stuck', "the query's first column is not exactly this key"],
  undecided: ['stuck', "the query's second column is neither commit nor rollback"],
  'other-content': ['stuck', 'its key and tag are on the topic with another body; see --on-other-content'],
  'topic-unreadable': ['wait', 'the topic could not be read'],
  'topic-expired': ['stuck', 'the topic no longer reaches back far enough to show a copy'],
  'topic-unparsable': [
    'stuck',
    'a message that cannot be parsed may be a copy; --look-back can leave it out',
  ],
  'too-late': ['wait', 'this process was paused or slow after it read the topic'],
  'service-online': ['wait', 'the service may be back'],
} as const;

export type AnswerReason = keyof typeof REASONS;

export function answerFor(reason: AnswerReason): Decision | 'unknown' {
  const [outcome] = REASONS[reason];
  return outcome === 'wait' || outcome === 'stuck' ? 'unknown' : outcome;
}

export function isStuck(reason: AnswerReason): boolean {
  return REASONS[reason][0] === 'stuck';
}

export function reasonText(reason: AnswerReason): string {
  return REASONS[reason][1];
}
