import { type Cluster, needDirect } from '../../broker/cluster.js';
import { brokersFor } from '../../inspect/halves.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { chunks, groupBy } from '../../util/collections.js';
import type { Ports } from '../context.js';
import {
  type Candidate,
  namesOf,
  type ResumeOutcome,
  type ResumeRequest,
  readDiscards,
  ruleOut,
} from './resume-plan.js';
import type { HalfSummary } from './summary.js';

export interface ResumeReport {
  readonly halves: readonly (HalfSummary & { readonly outcome: ResumeOutcome })[];
  /** Requested keys that no discarded half has. */
  readonly notFound: readonly string[];
  /** As in `HalfList`. */
  readonly onRocksDb: readonly string[];
  readonly keyCandidates: readonly string[];
  /** Why a dry run couldn't be carried out as things stand, or why a real one stopped part way. */
  readonly error?: RmqtxError;
}

export interface ResumeOptions extends ResumeRequest {
  readonly dryRun?: boolean;
  /** Gets the preview when there is something to resume, and throws to refuse. */
  readonly approve?: (preview: ResumeReport) => Promise<void>;
}

const AT_ONCE = 16;
const LISTING_TRIES = 10;
const LISTING_PAUSE_MS = 100;

/** Makes the brokers check discarded halves again. Their producer group still decides each one. */
export async function resumeHalves(
  cluster: Cluster,
  options: ResumeOptions,
  clock: Clock = systemClock,
): Promise<ResumeReport> {
  validateTopic(options.topic);
  if (options.group !== undefined) validateGroup(options.group);
  const ports = { ...needDirect(cluster, 'resuming halves'), clock };
  const brokers = await brokersFor(ports, options.topic);
  const startMs = clock.nowMs();
  const { candidates, onRocksDb, keyCandidates = [] } = await readDiscards(ports, brokers, options);
  const answered = new Set(candidates.flatMap(({ askedAs }) => askedAs));
  const report = (error?: RmqtxError): ResumeReport => ({
    halves: candidates.map(({ summary, outcome }) => ({ ...summary, outcome })),
    notFound: [...new Set(options.keys)].filter((key) => !answered.has(key)),
    onRocksDb,
    keyCandidates,
    error,
  });
  const due = (): Candidate[] => candidates.filter(({ outcome }) => outcome === 'to-resume');

  await ruleOut(ports, brokers, options, candidates);
  const unanswered = await missingChecker(ports, due());
  if (options.dryRun || due().length === 0) return report(unanswered);
  if (unanswered !== undefined) throw unanswered;
  await options.approve?.(report());
  // The scan and the question may have taken minutes, in which someone else could resume the same halves.
  await ruleOut(ports, brokers, options, due(), startMs);
  const error = await resumeAll(ports, due(), options.signal);
  const resumed = candidates.filter(({ outcome }) => outcome === 'resumed');
  // The halves are resumed whether or not this look succeeds.
  await untilListed(ports, resumed, options).catch(() => {});
  return report(error);
}

async function missingChecker(direct: Ports, due: readonly Candidate[]): Promise<RmqtxError | undefined> {
  for (const [same] of groupBy(due, ({ record }) => `${record.broker} ${record.group}`).values()) {
    const { broker, group } = (same as Candidate).record;
    if ((await direct.brokers.producers(broker, group)).length > 0) continue;
    return new RmqtxError(
      'FAILED',
      `no checker of group ${group} is online on ${broker}, so resumed halves would only be discarded again`,
      { hint: 'start the service or rmqtx check-daemon first, or leave this group out with --group' },
    );
  }
  return undefined;
}

/** Never retries: a request that timed out may have taken effect. */
async function resumeAll(
  direct: Ports,
  due: readonly Candidate[],
  signal: AbortSignal | undefined,
): Promise<RmqtxError | undefined> {
  let error: RmqtxError | undefined;
  for (const batch of chunks(due, AT_ONCE)) {
    if (signal?.aborted) return new RmqtxError('ABORTED', 'stopped part way', { hint: 'run it again' });
    await Promise.all(
      batch.map(async (candidate) => {
        try {
          await direct.brokers.resumeHalf(candidate.record);
          candidate.outcome = 'resumed';
        } catch (cause) {
          candidate.outcome = 'failed';
          error ??= asRmqtxError(cause);
        }
      }),
    );
    if (error !== undefined) break;
  }
  return error;
}

/** A broker lists a record a moment after it stores it, and a second run must find these pending. */
async function untilListed(
  { reader, clock }: Ports,
  resumed: readonly Candidate[],
  request: ResumeRequest,
): Promise<void> {
  for (const [broker, group] of groupBy(resumed, ({ record }) => record.broker)) {
    const unlisted = new Set(group.slice(-AT_ONCE).map(({ names }) => names[0]));
    // One that a quick checker has already ended never shows.
    for (let tries = 0; unlisted.size > 0 && tries < LISTING_TRIES; tries++) {
      if (tries > 0) await clock.sleep(LISTING_PAUSE_MS, request.signal);
      for await (const { half } of reader.pendingHalves(broker, request.topic)) {
        unlisted.delete(namesOf(half, request)[0]);
      }
    }
  }
}
