import { type Direct, needDirect } from '../../../broker/cluster.js';
import { Consumers, readConsumers } from '../../../inspect/consumers.js';
import { halvesThenTopic } from '../../../inspect/halves.js';
import { parseKeyFrom } from '../../../inspect/key-from.js';
import { CLOCK_MARGIN_MS } from '../../../inspect/topic/times.js';
import { hasCode, RmqtxError } from '../../../model/errors.js';
import { decisionIn, type EventState } from '../../../model/state.js';
import { validateTopic } from '../../../model/validate.js';
import { type Finding, VERDICTS } from '../../../model/verdict.js';
import { acceptedAmong, acceptFindings } from '../../../store/sightings/accepted.js';
import { contradictedIds, contradictions, foreignUsesOfKeys } from '../../../store/sightings/foreign.js';
import {
  anyEventBetween,
  eventsIn,
  type KeyCount,
  type Scope,
  type Span,
  type Strays,
  straysIn,
  unknownKeysIn,
} from '../../../store/sightings/join.js';
import { spansOf } from '../../../store/sightings/proofs.js';
import { Sightings } from '../../../store/sightings/sightings.js';
import { chunks } from '../../../util/collections.js';
import type { Context } from '../../context.js';
import { type Report, throwIfStopped } from '../report.js';
import { surveyThroughGroup } from './group-survey.js';
import { HalfFates } from './half-fates.js';
import { type Judged, judge, LEDGER_OLDER } from './judge.js';
import { type QueueCoverage, Survey } from './survey.js';

export interface ReconcileOptions {
  /** Without one, every topic in the ledger. */
  readonly topic?: string;
  /** Covers only what changed within this long. */
  readonly withinMs?: number;
  /** Reads everything again, where a run would otherwise read only what is new. */
  readonly full?: boolean;
  /** Also yields the keys that are fine. */
  readonly all?: boolean;
  /** Keys whose present findings are to be marked as known. */
  readonly accept?: readonly string[];
  /** Reads through this consumer group, for a cluster that offers only gRPC. */
  readonly auditGroup?: string;
  /** Follows each delivered key into these consumer groups. */
  readonly consumerGroup?: string | readonly string[];
  /** Stops it, with the error ABORTED. */
  readonly signal?: AbortSignal;
}

type UnknownKeys = Pick<Span, 'after' | 'through'> & { readonly records: number };

const PAGE = 4096;

/** Yields the findings a page at a time, and fills in `report`. Nothing changes on the broker. */
export function reconcile(
  context: Context,
  options: ReconcileOptions,
  report: Report,
): AsyncGenerator<Judged[]> {
  return new Reconciliation(context, options, report).findings();
}

class Reconciliation {
  private readonly sightings: Sightings;
  private readonly surveys = new Map<string, Survey>();
  private readonly halves = new HalfFates();
  /** By event id, until the event is judged. */
  private readonly strays = new Map<number, Strays>();
  private consumers = new Consumers([], []);
  private isRestored = false;
  private hasContradictions = false;
  private readonly toAccept: Set<string>;
  private asOfMs = 0;

  constructor(
    private readonly context: Context,
    private readonly options: ReconcileOptions,
    private readonly report: Report,
  ) {
    this.sightings = new Sightings(context.ledger.db);
    this.toAccept = new Set(options.accept);
  }

  async *findings(): AsyncGenerator<Judged[]> {
    const { ledger } = this.context;
    const { withinMs, full = false, all, signal } = this.options;
    const topics = await this.topics();
    if (topics.length === 0) return;
    this.asOfMs = await ledger.db.nowMs();
    const sinceMs = withinMs === undefined ? 0 : Math.max(0, this.asOfMs - withinMs);
    const scope = { topicIds: topics.map((topic) => ledger.catalog.topicId(topic) as number), sinceMs };
    for (const topic of topics) await this.survey(topic, full, sinceMs);

    const spans = await spansOf(ledger, scope, full || this.options.auditGroup !== undefined, signal);
    throwIfStopped(signal);
    if (spans.some(({ short }) => short)) await this.confirmAbsences(sinceMs);
    await this.readConsumers(topics);
    const unknown = await this.readStrays(scope, spans);
    const [first, last] = (await contradictedIds(ledger, scope)) ?? [0, 0];
    this.hasContradictions = last > 0;
    const strayed = [...this.strays.keys()];
    const onlyCount = !all && this.consumers.caughtUp;
    for (const span of spans) {
      const { after, through } = span;
      const hasPhantoms =
        (last > after && first <= through) || strayed.some((id) => id > after && id <= through);
      if (span.plain && onlyCount && !hasPhantoms) {
        this.report.counts.delivered += span.delivered;
        this.report.counts['rolled-back'] += span.rolledBack;
        continue;
      }
      for await (const events of eventsIn(ledger, scope, span))
        yield await this.tally(await this.judgeAll(events));
    }
    yield* this.otherPhantoms(scope, unknown);
    const use = { verdict: 'foreign', detail: 'another producer used this key' } as const;
    for await (const page of foreignUsesOfKeys(ledger, scope)) {
      throwIfStopped(signal);
      yield page.map((each) => this.withoutEvent(each, use));
    }
    for (const survey of this.surveys.values()) await survey.confirm();
    // If another run has dropped sightings meanwhile, the counts above missed them and could look clean.
    await this.assertCurrent();
    await this.finish(sinceMs);
  }

  private async topics(): Promise<string[]> {
    const { cluster, ledger } = this.context;
    const { topic, auditGroup } = this.options;
    if (auditGroup === undefined) needDirect(cluster, 'reconcile without --audit-group');
    await ledger.catalog.refresh();
    if (topic === undefined) return this.existingTopics();
    validateTopic(topic);
    if (ledger.catalog.topicId(topic) === undefined) {
      await ledger.catalog.remember(topic, await (cluster.direct?.reader ?? cluster.producer).queues(topic));
    }
    return [topic];
  }

  private async existingTopics(): Promise<string[]> {
    const { cluster, ledger } = this.context;
    const topics: string[] = [];
    for (const topic of ledger.catalog.topics()) {
      const isGone =
        ledger.catalog.isRetired(topic) &&
        (await (cluster.direct?.reader ?? cluster.producer).queues(topic).then(
          () => false,
          (error: unknown) => hasCode(error, 'TOPIC_NOT_FOUND'),
        ));
      if (isGone) this.report.notes.push(`Topic ${topic} was deleted, so its keys were not checked.`);
      else topics.push(topic);
    }
    return topics;
  }

  private async survey(topic: string, full: boolean, sinceMs: number): Promise<void> {
    const { context, report } = this;
    const { auditGroup, signal } = this.options;
    if (auditGroup !== undefined) return surveyThroughGroup(context, topic, auditGroup, report, signal);
    const { catalog } = context.ledger;
    if ((await catalog.cluster()).some(({ transport }) => transport === 'grpc')) {
      await this.sightings.dropUnplaced(catalog.topicId(topic) as number);
    }
    const survey = new Survey(context, topic, report, signal);
    this.surveys.set(topic, survey);
    await survey.run(full, sinceMs);
  }

  /** Sends go on meanwhile, so an absence counts only after the ledger, the halves, the topic, and the ledger again. */
  private async confirmAbsences(sinceMs: number): Promise<void> {
    const { cluster, ledger, clock } = this.context;
    const { topic, signal } = this.options;
    this.asOfMs = await ledger.db.nowMs();
    if (this.surveys.size === 0) return;
    const ports = { ...needDirect(cluster, 'reconcile'), clock };
    await halvesThenTopic({
      brokers: () => [...this.surveys.values()].flatMap((survey) => survey.brokers()),
      readHalves: (broker) => this.halves.read(ports, ledger.id, broker, { topic, signal }),
      readTopic: async () => {
        for (const survey of this.surveys.values()) await survey.run(false, sinceMs);
      },
    });
  }

  private async readConsumers(topics: readonly string[]): Promise<void> {
    const { cluster, ledger, clock } = this.context;
    const { consumerGroup = [], signal } = this.options;
    const groups = [consumerGroup].flat();
    const query = { topics, groups, keyFrom: parseKeyFrom('keys'), ledger, signal };
    // With no group, no port is used.
    const direct = groups.length > 0 ? needDirect(cluster, '--consumer-group') : (cluster.direct as Direct);
    this.consumers = await readConsumers({ ...direct, clock }, query, this.report);
  }

  private followed(judged: Judged): Judged {
    const [copy] = judged.sightings ?? [];
    const queue = copy && this.context.ledger.catalog.queueByRef(copy.queueRef);
    if (queue) judged.finding = this.consumers.follow(judged.finding, { queue, offset: copy.queueOffset });
    return judged;
  }

  /** Returns where the strays of keys that the ledger lacks lie. After a restore there may be millions of those. */
  private async readStrays(scope: Scope, spans: readonly Span[]): Promise<UnknownKeys | undefined> {
    let unknown: UnknownKeys | undefined;
    for (const span of spans.filter(({ plain }) => !plain)) {
      for (const strays of await straysIn(this.context.ledger, scope, span)) {
        const { eventId, count, unissued } = strays;
        this.isRestored ||= unissued > 0;
        if (eventId === null) {
          const { after } = unknown ?? span;
          unknown = { after, through: span.through, records: count + (unknown?.records ?? 0) };
          continue;
        }
        const earlier = this.strays.get(eventId) ?? { count: 0, unissued: 0 };
        this.strays.set(eventId, {
          ...strays,
          count: count + earlier.count,
          unissued: unissued + earlier.unissued,
        });
      }
    }
    return unknown;
  }

  /** Those whose event is older than the report's window, and those that have no event. */
  private async *otherPhantoms(scope: Scope, unknown: UnknownKeys | undefined): AsyncGenerator<Judged[]> {
    const uncommitted = { verdict: 'phantom', detail: 'on the topic, with no commit in the ledger' } as const;
    const newer = { verdict: 'phantom', ...LEDGER_OLDER } as const;
    for (const page of chunks([...this.strays.values()], PAGE)) {
      yield await this.tally(
        page.map((each) => this.withoutEvent(each as KeyCount, each.unissued > 0 ? newer : uncommitted)),
      );
    }
    if (unknown === undefined) return;
    let listed = 0;
    for await (const page of unknownKeysIn(this.context.ledger, scope, unknown)) {
      for (const { count } of page) listed += count;
      yield await this.tally(page.map((each) => this.withoutEvent(each, newer)));
    }
    if (listed >= unknown.records) return;
    const message = 'keys that it lacked were added while they were being listed';
    this.report.addGap('the ledger', new RmqtxError('FAILED', message, { hint: 'run the command again' }));
  }

  private async judgeAll(events: readonly EventState[]): Promise<Judged[]> {
    const { ledger } = this.context;
    const { catalog, writer } = ledger;
    const byAttempt = await this.sightings.of(events.map(({ attempt }) => attempt));
    const undone = this.hasContradictions ? events.filter(({ state }) => state === 'rolled-back') : [];
    const contradicted = await contradictions(
      ledger,
      undone.map(({ id }) => id),
    );
    await this.assertCurrent();
    const judged = events.map((event) => {
      const topicId = catalog.topicId(event.topic);
      const { count = 0, unissued = 0 } = this.strays.get(event.id) ?? {};
      this.strays.delete(event.id);
      const sightings =
        byAttempt.get(event.attempt)?.filter((each) => each.topicId === topicId && each.key === event.key) ??
        [];
      return this.followed(
        judge(event, {
          asOfMs: this.asOfMs,
          halves: this.halves,
          queues: this.queuesFor(event),
          retired: catalog.mayBeOnRetired(event),
          sightings,
          strays: count,
          // A backup may also have caught a key just before its commit.
          restored: unissued > 0 || (this.isRestored && decisionIn(event.state) === undefined),
          contradictions: contradicted.get(event.id) ?? 0,
        }),
      );
    });
    const seen = judged.flatMap(({ event, sightings }) =>
      event?.state === 'committed' && sightings?.length ? event.id : [],
    );
    if (seen.length > 0) await writer.write({ seen });
    return judged;
  }

  private queuesFor({ topic, queue }: EventState): QueueCoverage[] | undefined {
    const coverage = this.surveys.get(topic)?.coverage;
    if (coverage === undefined || queue === undefined) return coverage && [...coverage.values()];
    const recorded = coverage.get(this.context.ledger.catalog.queue(queue)?.ref ?? 0);
    return recorded && [recorded];
  }

  private withoutEvent(
    { topicId, key, count }: KeyCount,
    { verdict, ...why }: Pick<Finding, 'verdict' | 'cause' | 'detail'>,
  ): Judged {
    const topic = this.context.ledger.catalog.topicName(topicId) as string;
    return { finding: { topic, key, verdict, copies: count, ...why } };
  }

  /** Counts a page, and returns the part of it that the caller asked for. */
  private async tally(page: Judged[]): Promise<Judged[]> {
    const { ledger } = this.context;
    throwIfStopped(this.options.signal);
    const notFine = page.filter(({ finding }) => VERDICTS[finding.verdict] !== 'fine');
    const findings = notFine.map(({ finding }) => finding);
    await acceptFindings(
      ledger,
      findings.filter(({ key }) => this.toAccept.has(key)),
    );
    const accepted = await acceptedAmong(ledger, findings);
    for (const each of page) {
      if (accepted.has(each.finding)) each.finding = { ...each.finding, accepted: true };
      this.report.count(each.finding);
    }
    return this.options.all ? page : notFine;
  }

  private assertCurrent(): Promise<void> {
    return this.sightings.assertCurrent([...this.surveys.values()].flatMap((survey) => survey.scans()));
  }

  private async finish(sinceMs: number): Promise<void> {
    const { report } = this;
    const { ledger } = this.context;
    const { auditGroup } = this.options;
    report.notes.push(...this.consumers.notes);
    if (report.counts.unverified > 0) {
      for (const [broker, error] of this.halves.failures) report.addGap(`halves on ${broker}`, error);
    }
    if (auditGroup !== undefined) {
      report.notes.push('A consumer group proves presence only: duplicates were not counted.');
      const error = new RmqtxError('UNSUPPORTED', 'a consumer group cannot prove a key absent', {
        hint: 'add --namesrv',
      });
      if (report.counts.unverified > 0) report.addGap(`group ${auditGroup}`, error);
    }
    for (const [topic, survey] of this.surveys) {
      const positions = survey.scans().flatMap(({ position }) => position ?? []);
      report.counts.foreign += positions.reduce((sum, { foreign }) => sum + foreign, 0);
      const blind = positions.flatMap((position) => position.blind ?? []);
      const fromMs = Math.max(sinceMs, Math.min(...blind.map((each) => each.fromMs)));
      const untilMs = Math.max(...blind.map((each) => each.untilMs)) + CLOCK_MARGIN_MS;
      if (await anyEventBetween(ledger, ledger.catalog.topicId(topic) as number, fromMs, untilMs)) {
        const message = `records from before ${new Date(untilMs).toISOString()} expired before any reconcile read them`;
        const hint =
          'narrow the report with --since, and reconcile more often than the broker expires messages';
        report.addGap(topic, new RmqtxError('FAILED', message, { hint }));
      }
    }
  }
}
