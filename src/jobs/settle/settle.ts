import type { EndResult, Handle } from '../../broker/producer.js';
import { quote, RmqtxError } from '../../model/errors.js';
import type { Decision } from '../../model/script.js';
import { actionForSettle, type Presence } from '../../model/settle-rule.js';
import type { EventState } from '../../model/state.js';
import type { Move } from '../../store/ledger/transitions.js';
import type { Deadline } from '../../util/clock.js';
import { chunks } from '../../util/collections.js';
import type { Context } from '../context.js';
import { Look, type Sought } from './look.js';
import { resendHalves } from './resend.js';

export interface SettleRequest {
  /** Committed, and read before this call: its claim is the value that Settle compares. */
  readonly event: EventState;
  /** A half of the event's attempt, and the broker that holds it. */
  readonly inHand?: { readonly handle: Handle; readonly broker: string | undefined };
  /** Commit even if the topic can't tell, since no later chance will come. */
  readonly lastChance?: boolean;
  /** Send a new half even where no scan is possible, since the broker has had its turns to ask. */
  readonly overdue?: boolean;
  /** Record a copy if there is one, but send nothing. */
  readonly lookOnly?: boolean;
  /** Told as soon as it has a result, for progress. */
  onSettled?(): void;
}

export type Settled =
  | { kind: 'seen' }
  /** Committed and acknowledged. Unverified: the topic couldn't show that there was no earlier copy. */
  | { kind: 'committed'; verified: boolean }
  /** Someone else may be committing it. */
  | { kind: 'claimed' }
  | { kind: 'absent' }
  | { kind: 'failed'; error: RmqtxError };

interface Commit {
  readonly request: SettleRequest;
  readonly verified: boolean;
  readonly handle: Handle | undefined;
}

type Report = (request: SettleRequest, result: Settled) => void;

const COMMIT_BATCH = 2000;

export function end(handle: Handle, decision: Decision, sendBy?: Deadline): Promise<EndResult> {
  return new Promise((resolve) => handle.end(decision, resolve, sendBy));
}

/** Finishes committed events, each with at most one more commit. Only the ledger's errors are thrown. */
export async function settle(
  context: Context,
  requests: readonly SettleRequest[],
  signal?: AbortSignal,
): Promise<Settled[]> {
  const results = new Map<SettleRequest, Settled>();
  const report: Report = (request, result) => {
    results.set(request, result);
    request.onSettled?.();
  };
  const nowMs = await context.ledger.db.nowMs();
  const open = requests.filter(({ event }) => event.claimMs <= nowMs);

  // The broker delivers once per commit it receives, so look before repeating one.
  const look = new Look(context, signal);
  await look.search(open.map(soughtFor));
  const seen: SettleRequest[] = [];
  const commits: Commit[] = [];
  for (const request of open) {
    const { event, inHand, lastChance = false } = request;
    const found = look.presenceOf(event);
    const action = actionForSettle(found, {
      seen: event.state === 'seen',
      everClaimed: event.claimMs > 0,
      lastChance,
    });
    if (action === 'record-seen') seen.push(request);
    else if (action === 'leave') report(request, { kind: 'failed', error: doubtAbout(event, found) });
    else if (request.lookOnly) report(request, { kind: 'absent' });
    else if (found.kind === 'unscannable' && !inHand && !request.overdue) {
      // The old half may still be there, and whoever gets its check couldn't see our copy either.
      report(request, { kind: 'failed', error: leftToCheck(event) });
    } else {
      // Nobody would read a commit of a half that is bound for a retired queue.
      const handle = event.onRetiredQueue ? undefined : inHand?.handle;
      commits.push({ request, verified: action === 'commit', handle });
    }
  }

  if (seen.length > 0) await context.ledger.writer.write({ seen: seen.map(({ event }) => event.id) });
  for (const request of seen) report(request, { kind: 'seen' });
  // Rolling back a half retracts nothing; it only stops the checks.
  await Promise.all(seen.map(({ inHand }) => inHand && end(inHand.handle, 'rollback')));

  for (const batch of chunks(
    commits.filter(({ handle }) => handle),
    COMMIT_BATCH,
  )) {
    await claimAndCommit(context, batch, report);
  }
  const halfless = commits.filter(({ handle }) => !handle);
  await resendAndCommit(context, halfless, look, report, signal);
  return requests.map((request) => results.get(request) ?? { kind: 'claimed' });
}

async function resendAndCommit(
  context: Context,
  commits: readonly Commit[],
  look: Look,
  report: Report,
  signal: AbortSignal | undefined,
): Promise<void> {
  const waiting = new Map(commits.map((commit) => [commit.request.event, commit]));
  const brokers = new Set<string | undefined>();
  for await (const halves of resendHalves(context, [...waiting.keys()])) {
    // A broker may hide a commit until its replicas have it, but not once it has confirmed a later half.
    const brokersBefore = brokers.size;
    for (const half of halves) if ('handle' in half) brokers.add(half.broker);
    if (brokers.size > brokersBefore) {
      await look.again([...waiting].flatMap(([event, { verified }]) => (verified ? event : [])));
    }
    const batch: Commit[] = [];
    const seen: number[] = [];
    const rollbacks: Promise<unknown>[] = [];
    for (const half of halves) {
      const { request, verified } = waiting.get(half.event) as Commit;
      const presence = look.presenceOf(half.event);
      waiting.delete(half.event);
      if ('error' in half) report(request, { kind: 'failed', error: half.error });
      else if (!verified || presence.kind === 'absent')
        batch.push({ request, verified, handle: half.handle });
      else {
        rollbacks.push(end(half.handle, 'rollback'));
        if (presence.kind === 'found') seen.push(half.event.id);
        report(
          request,
          presence.kind === 'found'
            ? { kind: 'seen' }
            : { kind: 'failed', error: doubtAbout(half.event, presence) },
        );
      }
    }
    if (seen.length > 0) await context.ledger.writer.write({ seen });
    await Promise.all([claimAndCommit(context, batch, report), ...rollbacks]);
    if (signal?.aborted) break;
  }
  const error = new RmqtxError('ABORTED', 'stopped before it was sent again');
  for (const { request } of waiting.values()) report(request, { kind: 'failed', error });
}

function soughtFor({ event, inHand }: SettleRequest): Sought {
  const isFromElsewhere = inHand !== undefined && inHand.broker !== event.queue?.broker;
  return { event, queue: isFromElsewhere ? undefined : event.queue };
}

function leftToCheck({ topic, key }: EventState): RmqtxError {
  return new RmqtxError(
    'UNSUPPORTED',
    `the commit of key ${quote(key)} waits for the broker's check, since ${topic} cannot be read for a copy`,
    { hint: 'run rmqtx check-daemon' },
  );
}

function doubtAbout({ topic, key }: EventState, presence: Presence): RmqtxError {
  if (presence.kind === 'error') return presence.error;
  const message = `key ${quote(key)} is older than what the broker keeps of ${topic}, or its queue was retired`;
  return new RmqtxError('FAILED', message, { hint: 'it may have been delivered; ask its consumers' });
}

async function claimAndCommit(context: Context, commits: readonly Commit[], report: Report): Promise<void> {
  const { writer } = context.ledger;
  // A claim that can't be used would only delay whoever gets the next check.
  const live = commits.filter(({ handle }) => handle?.alive);
  const moves = live.map(
    ({ request: { event } }): Move => ({
      id: event.id,
      attempt: event.attempt,
      transition: 'claim',
      claimMs: event.claimMs,
      // A half that was sent again may be bound for another queue.
      forgetQueue: true,
    }),
  );
  if (moves.length === 0) return;
  const { moved, sendBy } = await writer.write({ moves });
  if (sendBy.passed()) return;
  const acknowledged: number[] = [];
  await Promise.all(
    live.map(async ({ request, verified, handle }, index) => {
      if (moved[index]?.kind !== 'moved') return;
      const result = await end(handle as Handle, 'commit', sendBy);
      if (result.kind === 'acknowledged') acknowledged.push(request.event.id);
      report(request, result.kind === 'failed' ? result : { kind: 'committed', verified });
    }),
  );
  if (acknowledged.length > 0) await writer.write({ acknowledged });
}
