import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { Message } from '../../broker/message.js';
import { unlessDenied } from '../../broker/reader.js';
import { brokersFor } from '../../inspect/halves.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { allFinished, chunks, groupBy } from '../../util/collections.js';
import type { Ports } from '../context.js';
import { type Guard, withGuard } from '../redeliver.js';
import {
  type Candidate,
  namesOf,
  type ResumeOutcome,
  type ResumeRequest,
  readDiscards,
  ruleOut,
} from './resume-plan.js';
import { BlindSpots, type HalfSummary } from './summary.js';

export interface ResumeReport {
  readonly halves: readonly (HalfSummary & { readonly outcome: ResumeOutcome })[];
  /** Requested keys that no discarded half has. */
  readonly notFound: readonly string[];
  readonly blindSpots: BlindSpots;
  /** Why a dry run couldn't be carried out as things stand, or why a real one stopped part way. */
  readonly error?: RmqtxError;
}

export interface ResumeOptions extends ResumeRequest {
  readonly dryRun?: boolean;
  /** Gets the preview when there is something to resume, and throws to refuse. */
  readonly approve?: (preview: ResumeReport) => Promise<void>;
}

const AT_ONCE = 16;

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
  const blindSpots = new BlindSpots();
  const candidates = await readDiscards(ports, brokers, options, blindSpots);
  const answered = new Set(candidates.flatMap(({ askedAs }) => askedAs));
  const report = (error?: RmqtxError): ResumeReport => ({
    halves: candidates.map(({ summary, outcome }) => ({ ...summary, outcome })),
    notFound: [...new Set(options.keys)].filter((key) => !answered.has(key)),
    blindSpots,
    error,
  });
  const due = (): Candidate[] => candidates.filter(({ outcome }) => outcome === 'to-resume');

  const known = await ruleOut(ports, brokers, options, candidates);
  const unanswered = await missingChecker(ports, due());
  if (options.dryRun || due().length === 0) return report(unanswered);
  if (unanswered !== undefined) throw unanswered;
  await options.approve?.(report());
  const { topic, signal } = options;
  const names = due().flatMap((each) => each.names);
  const guarded = {
    topic,
    names,
    namesOf: (half: Message) => namesOf(half, options),
    sinceMs: startMs,
    known,
    signal,
  };
  return withGuard(ports, guarded, (guard) =>
    resumeAll(ports, due(), guard).then(
      () => report(),
      (error: unknown) => report(asRmqtxError(error)),
    ),
  );
}

async function missingChecker(direct: Ports, due: readonly Candidate[]): Promise<RmqtxError | undefined> {
  for (const [same] of groupBy(due, ({ record }) => `${record.broker} ${record.group}`).values()) {
    const { broker, group } = (same as Candidate).record;
    if ((await unlessDenied(direct.brokers.producers(broker, group)))?.length !== 0) continue;
    return new RmqtxError(
      'FAILED',
      `no checker of group ${group} is online on ${broker}, so resumed halves would only be discarded again`,
      { hint: 'start the service or rmqtx check-daemon first, or leave this group out with --group' },
    );
  }
  return undefined;
}

/** Never retries: a request that timed out may have taken effect. */
async function resumeAll({ brokers }: Ports, due: readonly Candidate[], guard: Guard): Promise<void> {
  for (const batch of chunks(due, AT_ONCE)) {
    guard.throwIfStopped();
    await guard.confirm();
    await allFinished(
      batch.map(async (candidate) => {
        const obstacle = guard.obstacle(candidate.names);
        const isAnothers =
          obstacle === 'delivered' && guard.obstacle(candidate.names.slice(0, 1)) !== obstacle;
        candidate.outcome = isAnothers ? 'key-delivered' : (obstacle ?? 'failed');
        if (obstacle !== undefined) return;
        await brokers.resumeHalf(candidate.record);
        candidate.outcome = 'resumed';
      }),
    );
  }
}
