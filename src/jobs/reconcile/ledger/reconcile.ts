import { needDirect } from '../../../broker/cluster.js';
import { halvesThenTopic } from '../../../inspect/halves.js';
import { parseKeyFrom } from '../../../inspect/key-from.js';
import { CLOCK_MARGIN_MS } from '../../../inspect/topic/times.js';
import { RmqtxError } from '../../../model/errors.js';
import type { EventState } from '../../../model/state.js';
import { validateTopic } from '../../../model/validate.js';
import { type Finding, VERDICTS } from '../../../model/verdict.js';
import { acceptedAmong, acceptFindings } from '../../../store/sightings/accepted.js';
import {
  anyEventBetween,
  eventsIn,
  foreignUsesOfKeys,
  type KeyCount,
  type Scope,
  type Span,
  straysIn,
} from '../../../store/sightings/join.js';
import { spansOf } from '../../../store/sightings/proofs.js';
import { Sightings } from '../../../store/sightings/sightings.js';
import { chunks } from '../../../util/collections.js';
import type { Context } from '../../context.js';
import { CONSUMERS_UNCHECKED, Consumption, unknownGroup } from '../consumption.js';
import type { Report } from '../report.js';
import { surveyThroughGroup } from './group-survey.js';
import { HalfFates } from './half-fates.js';
import { type Judged, judge } from './judge.js';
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
  /** Follows each delivered key into this consumer group. */
  readonly consumerGroup?: string;
  readonly signal?: AbortSignal;
}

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
  private readonly consumption = new Map<string, Consumption>();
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
    const { withinMs, full = false, all } = this.options;
    const topics = await this.topics();
    if (topics.length === 0) return;
    this.asOfMs = await ledger.db.nowMs();
    const sinceMs = withinMs === undefined ? 0 : Math.max(0, this.asOfMs - withinMs);
    const scope = { topicIds: topics.map((topic) => ledger.catalog.topicId(topic) as number), sinceMs };
    for (const topic of topics) await this.survey(topic, full, sinceMs);

    const spans = await spansOf(ledger, scope, full || this.options.auditGroup !== undefined);
    if (spans.some(({ short }) => short)) await this.confirmAbsences(sinceMs);
    await this.readConsumers(topics);
    const onlyCount = !all && [...this.consumption.values()].every(({ caughtUp }) => caughtUp);
    const strays = await this.strays(scope, spans);
    const strayed = [...strays.values()].flatMap(({ eventId }) => eventId ?? []);
    for (const span of spans) {
      if (span.plain && onlyCount && !strayed.some((id) => id > span.after && id <= span.through)) {
        this.report.counts.delivered += span.delivered;
        this.report.counts['rolled-back'] += span.rolledBack;
        continue;
      }
      for await (const events of eventsIn(ledger, scope, span))
        yield await this.tally(await this.judgeAll(events, strays));
    }
    for (const page of chunks([...strays.values()], PAGE)) {
      yield await this.tally(
        page.map((stray) =>
          this.withoutEvent(stray, 'phantom', 'on the topic, with no commit in the ledger'),
        ),
      );
    }
    for (const page of chunks(await foreignUsesOfKeys(ledger, scope), PAGE)) {
      yield page.map((use) => this.withoutEvent(use, 'foreign', 'another producer used this key'));
    }
    for (const survey of this.surveys.values()) await survey.confirm();
    // Spans and strays that were counted after another run dropped the sightings would look clean.
    await this.assertCurrent();
    await this.finish(sinceMs);
  }

  private async topics(): Promise<string[]> {
    const { cluster, ledger } = this.context;
    const { topic, auditGroup } = this.options;
    if (auditGroup === undefined) needDirect(cluster, 'reconcile without --audit-group');
    await ledger.catalog.refresh();
    if (topic === undefined) return ledger.catalog.topics();
    validateTopic(topic);
    if (ledger.catalog.topicId(topic) === undefined) {
      await ledger.catalog.remember(topic, await (cluster.direct?.reader ?? cluster.producer).queues(topic));
    }
    return [topic];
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

  /** A group that is asked about the whole ledger is followed only on the topics that it reads. */
  private async readConsumers(topics: readonly string[]): Promise<void> {
    const { report, consumption } = this;
    const { consumerGroup: group, signal } = this.options;
    if (group === undefined) return;
    const { reader } = needDirect(this.context.cluster, '--consumer-group');
    for (const topic of topics) {
      const ofTopic = new Consumption(reader, { group, topic, keyFrom: parseKeyFrom('keys'), signal });
      await ofTopic.read(report);
      consumption.set(topic, ofTopic);
    }
    const unread = topics.filter((topic) => !consumption.get(topic)?.subscribed);
    if (unread.length === topics.length) return report.addGap(`group ${group}`, unknownGroup(topics));
    for (const topic of unread) {
      consumption.delete(topic);
      report.notes.push(`Group ${group} has never read ${topic}, so its consumers were not checked.`);
    }
  }

  private followed(judged: Judged): Judged {
    const consumption = this.consumption.get(judged.finding.topic);
    const [copy] = judged.sightings ?? [];
    const queue = consumption && copy && this.context.ledger.catalog.queueByRef(copy.queueRef);
    if (!queue) return judged;
    return {
      ...judged,
      finding: consumption.follow(judged.finding, copy.queueOffset < consumption.offsetOn(queue)),
    };
  }

  private async strays(scope: Scope, spans: readonly Span[]): Promise<Map<string, KeyCount>> {
    const strays = new Map<string, KeyCount>();
    for (const span of spans.filter(({ plain }) => !plain)) {
      for (const stray of await straysIn(this.context.ledger, scope, span)) {
        const name = `${stray.topicId} ${stray.key}`;
        strays.set(name, { ...stray, count: stray.count + (strays.get(name)?.count ?? 0) });
      }
    }
    return strays;
  }

  /** Takes each event's strays out of the map, which leaves those that have no event in the report. */
  private async judgeAll(events: readonly EventState[], strays: Map<string, KeyCount>): Promise<Judged[]> {
    const { catalog, writer } = this.context.ledger;
    const { asOfMs, halves } = this;
    const byAttempt = await this.sightings.of(events.map(({ attempt }) => attempt));
    await this.assertCurrent();
    const judged = events.map((event) => {
      const topicId = catalog.topicId(event.topic);
      const name = `${topicId} ${event.key}`;
      const count = strays.get(name)?.count ?? 0;
      strays.delete(name);
      const sightings =
        byAttempt.get(event.attempt)?.filter((each) => each.topicId === topicId && each.key === event.key) ??
        [];
      return this.followed(
        judge(event, { asOfMs, halves, queues: this.queuesFor(event), sightings, strays: count }),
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
    verdict: Finding['verdict'],
    detail: string,
  ): Judged {
    return {
      finding: {
        topic: this.context.ledger.catalog.topicName(topicId) as string,
        key,
        verdict,
        copies: count,
        detail,
      },
    };
  }

  /** Counts a page, and returns the part of it that the caller asked for. */
  private async tally(page: Judged[]): Promise<Judged[]> {
    const { ledger } = this.context;
    if (this.options.signal?.aborted) throw new RmqtxError('ABORTED', 'reconcile was stopped before its end');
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
    const { auditGroup, consumerGroup } = this.options;
    if (consumerGroup === undefined) report.notes.push(CONSUMERS_UNCHECKED);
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
