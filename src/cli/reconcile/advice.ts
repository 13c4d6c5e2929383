import type { Report } from '../../jobs/reconcile/report.js';
import type { Cause, Verdict } from '../../model/verdict.js';

/** What to do about each verdict that isn't fine. */
const ADVICE: Readonly<Partial<Record<Verdict, string>>> = {
  phantom: 'Consumers saw an event that never committed. Undo its effect downstream, then --accept the key.',
  mismatch:
    'Something else wrote to the topic with our marker. Find it, correct the consumers, then --accept the key.',
  duplicate: 'Harmless to a consumer that applies each key once. Check yours, then --accept the key.',
  unverified: 'Something could not be read. Fix that and reconcile again.',
  unsent:
    'Nothing was committed. Run the same send again, or give the key up: rmqtx resolve TOPIC KEY --rollback.',
  pending: 'rmqtx check-daemon settles these, except held keys, which need rmqtx resolve.',
  expired:
    'The broker no longer has records that old. Ask the consumers, then --accept the key or narrow with --since.',
  discarded: 'Deliver them with --repair, and keep rmqtx check-daemon running.',
  lost: 'Deliver them with --repair.',
  unconsumed: 'The consumer group has not reached them yet. Check that it is running.',
  'dead-lettered': 'The consumer gave up on them, or parked them. Fix it, then deliver them to it again.',
};

/** An audited service has no ledger, so no --accept and no daemon of its own. */
const AUDIT_ADVICE: typeof ADVICE = {
  ...ADVICE,
  phantom:
    'Consumers saw a key that your table lacks. Unless its row was deleted since, undo its effect downstream.',
  duplicate:
    'Harmless to a consumer that applies each key once. If a key has several kinds of message, add --tag.',
  pending: 'The service must answer a check. If it is down, stand in for it: rmqtx check-daemon --check-sql.',
  expired: "The broker no longer has records that old. Narrow with --since, and give each row's time.",
  discarded: 'Preview with --repair, then deliver them with --repair --yes.',
  lost: 'Check that the report names every broker. Then preview with --repair, and deliver them with --repair --yes.',
};

/** Where the cause changes what to do. */
const CAUSE_ADVICE: Readonly<Partial<Record<Cause, string>>> = {
  'ledger-older':
    'The ledger is older than the topic, as after restoring a backup, so these were probably real commits. ' +
    'Do not undo them or send them again. Use a newer backup, or check them against your own data and --accept them.',
  'other-producer':
    'Another ledger or producer sent a key that is rolled back here. Decide which is right, then --accept the key.',
  'queue-retired':
    'Their queue was retired, and consumers may have had them. Ask, then --accept the key or send it with --repair --yes.',
};

export function adviceFor(verdict: Verdict, { kind, causes }: Report): string | undefined {
  const usual = (kind === 'ledger' ? ADVICE : AUDIT_ADVICE)[verdict];
  const each = [...(causes.get(verdict) ?? [])].map((cause) => (cause && CAUSE_ADVICE[cause]) ?? usual);
  return [...new Set(each)].join(' ') || usual;
}
