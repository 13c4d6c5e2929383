import { discardAfterMs } from '../../inspect/check-schedule.js';
import { CLAIM_MS } from '../../model/state.js';
import { systemClock } from '../../util/clock.js';
import type { Child } from './child.js';
import type { Fixture } from './fixture.js';
import type { SenderRole } from './role.js';

/** How a sender ended: its event's outcome, or the signal that killed it. */
export async function outcomeOf(sender: Child): Promise<string> {
  const ending = await sender.end();
  const [sent] = sender.told('sent');
  if (sent === undefined) return ending;
  if (sent.error === undefined) return sent.outcome;
  // An error that the drill didn't cause must fail the step, and be shown.
  if (sent.error.code === 'FENCED') return 'fenced';
  return `${sent.outcome} (${sent.error.message})`;
}

export function send(fixture: Fixture, role: Omit<SenderRole, 'kind'> = {}): Promise<string> {
  return outcomeOf(fixture.start({ kind: 'sender', ...role }));
}

export async function faultIn(child: Child): Promise<'yes'> {
  await child.until('the fault', () => child.told('fault')[0]);
  return 'yes';
}

export function endsBy(sender: Child, decision: string): number {
  return sender.told('ended').filter((end) => end.decision === decision).length;
}

function answerOf(checker: Child, decisive: boolean): string | undefined {
  const found = checker.told('answer').find(({ answer }) => !decisive || answer !== 'unknown');
  return found && (found.answer === 'commit' ? 'commit' : `${found.answer} (${found.reason})`);
}

export function firstAnswer(checker: Child): Promise<string> {
  return checker.until('a check', () => answerOf(checker, false));
}

export function decisiveAnswer(checker: Child): Promise<string> {
  return checker.until('a check that could be decided', () => answerOf(checker, true));
}

/** A daemon that gets no check in time sends the stored payload again. */
export const DELIVERIES = ['commit', 'resend'];

export function deliveryBy(checker: Child): Promise<string> {
  return checker.until('a commit', () =>
    checker.told('resent').length > 0 ? 'resend' : answerOf(checker, true),
  );
}

/** The fate of a half that was stored at that time. A broker that allows few checks may drop it first. */
export async function spareHalf(fixture: Fixture, storedMs: number): Promise<string> {
  const { schedule } = fixture.setup;
  const leftMs = storedMs + discardAfterMs(schedule) - systemClock.elapsedMs();
  if (leftMs < CLAIM_MS + 5 * schedule.checkIntervalMs) return 'out of checks';
  return decisiveAnswer(fixture.start({ kind: 'checker' }));
}
