import { needDirect } from '../../../broker/cluster.js';
import { type Consumers, readConsumers } from '../../../inspect/consumers.js';
import { halvesThenTopic, readHeld } from '../../../inspect/halves.js';
import { type KeyFrom, parseKeyFrom } from '../../../inspect/key-from.js';
import { type PageVisitor, TopicReader } from '../../../inspect/topic/reader.js';
import { RmqtxError } from '../../../model/errors.js';
import { validateTopic } from '../../../model/validate.js';
import { type Finding, VERDICTS } from '../../../model/verdict.js';
import type { Context, Ports } from '../../context.js';
import type { Report } from '../report.js';
import { Join, SEEN } from './join.js';
import { type Evidence, earliestMsOf, isAbsent, isPlain, isStray, judge } from './judge.js';
import { conclude, type Tally, wrongKeyFrom } from './notes.js';
import { type Republished, Republisher } from './republish.js';
import { ALL_TIME, type KeySource, type Window } from './source.js';
import { Samples } from './suggest.js';
import { Table } from './table.js';
import { DAY_MS, zoneNamed } from './zone.js';

export type AuditContext = Pick<Context, 'cluster' | 'clock'>;

export interface AuditOptions extends Partial<Window> {
  readonly topic: string;
  readonly source: KeySource;
  /** Where a message holds its key, as for `--key-from`. */
  readonly keyFrom?: string;
  /** Only messages with this tag are copies. */
  readonly tag?: string;
  /** The zone of the source's times that carry none. */
  readonly timeZone?: string;
  readonly consumerGroup?: string;
  /** Also yields the keys that are fine. */
  readonly all?: boolean;
  /** Republishes lost and discarded keys before the verdicts. Unless `confirmed`, it only says what it would send. */
  readonly repair?: { readonly confirmed: boolean; onRepairs(repairs: readonly Republished[]): void };
  readonly signal?: AbortSignal;
}

/** The time that a commit may need to become readable, in the table or on the broker. */
const SETTLE_MS = 2000;
/** Findings are sorted by time within a page. */
const PAGE = 20_000;
const REPAIR_KEYS = 200_000;

/** Compares the user's own keys with a topic. Yields the findings a page at a time, and fills in `report`. */
export async function* audit(
  context: AuditContext,
  options: AuditOptions,
  report: Report,
): AsyncGenerator<Finding[]> {
  const { source, timeZone, signal } = options;
  validateTopic(options.topic);
  const zone = timeZone === undefined ? await source.usualZone() : zoneNamed(timeZone);
  const join = new Join(context.clock, signal);
  try {
    const table = new Table(source, join, zone, timeZone === undefined);
    yield* new Audit(context, options, report, join, table).findings();
  } finally {
    join.close();
  }
}

class Audit {
  private readonly window: Window;
  private readonly keyFrom: KeyFrom;
  private readonly scan: TopicReader;
  private readonly ports: Ports;
  private readonly evidence: Evidence;
  private consumers: Consumers | undefined;
  private readonly republisher: Republisher | undefined;
  private readonly samples = new Samples();
  private readonly messages = { keyed: 0, keyless: 0 };

  constructor(
    private readonly context: AuditContext,
    private readonly options: AuditOptions,
    private readonly report: Report,
    private readonly join: Join,
    private readonly table: Table,
  ) {
    const { topic, source, tag, sinceMs, untilMs, signal } = options;
    this.ports = { ...needDirect(context.cluster, 'an audit'), clock: context.clock };
    const anyKeys = parseKeyFrom(options.keyFrom ?? 'keys');
    const keyFrom: KeyFrom =
      tag === undefined ? anyKeys : (message) => (message.tag === tag ? anyKeys(message) : []);
    this.keyFrom = keyFrom;
    this.window = { sinceMs: sinceMs ?? ALL_TIME.sinceMs, untilMs: untilMs ?? ALL_TIME.untilMs };
    this.scan = new TopicReader(this.ports, topic, { reading: report, signal });
    this.republisher =
      options.repair && new Republisher(context.cluster, context.clock, { topic, keyFrom, signal });
    this.evidence = {
      topic,
      source: source.name,
      scanned: true,
      halvesRead: true,
      reread: false,
      knownUntilMs: untilMs ?? source.writtenMs ?? ALL_TIME.untilMs,
      rowsSinceMs: source.applies.since ? this.window.sinceMs : 0,
      keptSinceMs: 0,
      reachMs: 0,
    };
  }

  async *findings(): AsyncGenerator<Finding[]> {
    const { options, report, scan, table, keyFrom } = this;
    const { topic, consumerGroup, signal } = options;
    const groups = consumerGroup === undefined ? [] : [consumerGroup];
    const startMs = this.context.clock.nowMs();
    await scan.plan(options.sinceMs);
    await table.read(this.window);
    const rowsReadMs = this.context.clock.elapsedMs();
    const consumers = await readConsumers(this.ports, { topics: [topic], groups, keyFrom, signal }, report);
    this.consumers = consumers;
    await scan.readWindow(this.visitor(true));

    let tally = await this.tally();
    if (tally.absent > 0) tally = await this.confirmAbsences(rowsReadMs);
    await this.checkKeyFrom(tally);
    if (tally.absent + tally.strays > 0 && table.source.live) tally = await this.confirmRows();
    const keptSinceMs = await scan.keptSinceMs();
    this.evidence.keptSinceMs = keptSinceMs && keptSinceMs + table.slackMs;
    this.evidence.scanned = scan.complete;
    if (tally.absent > 0) await this.repair();

    const isAllFine = tally.absent + tally.strays + tally.copied === 0;
    if (isAllFine && !options.all && groups.length === 0) report.counts.delivered += tally.plain;
    else yield* this.judgeAll(consumers);

    conclude(report, { ...options, startMs, keptSinceMs, tally, table, scan });
    report.notes.push(...consumers.notes);
  }

  private visitor(isWindow: boolean): PageVisitor {
    const { join, keyFrom, messages, report } = this;
    const { sinceMs, untilMs } = this.window;
    return (queue, page) => {
      const reachedOffset = this.consumers?.offsetOn(queue) ?? Number.POSITIVE_INFINITY;
      this.samples.offer(page);
      for (const message of page) {
        const keys = keyFrom(message);
        const { storedMs } = message;
        const inWindow = isWindow && storedMs >= sinceMs && storedMs < untilMs;
        if (keys.length === 0) {
          messages.keyless++;
          if (inWindow) report.counts.foreign++;
          continue;
        }
        messages.keyed++;
        const seen =
          (inWindow ? SEEN.inWindow : 0) | (message.queueOffset < reachedOffset ? 0 : SEEN.unreached);
        join.addMessage(keys, seen, storedMs);
      }
    };
  }

  private async tally(): Promise<Tally> {
    const tally = { plain: 0, absent: 0, strays: 0, copied: 0, outside: 0, repeated: 0 };
    for await (const keys of this.join.keys()) {
      for (const traces of keys.values()) {
        if (traces.rows > 1) tally.repeated++;
        if (isPlain(traces)) tally.plain++;
        else if (isAbsent(traces)) tally.absent++;
        else if (isStray(traces)) tally.strays++;
        else if (traces.copies > 1 && traces.rows + traces.needingRow > 0) tally.copied++;
        else if (traces.needingRow > 0) tally.outside++;
      }
    }
    return tally;
  }

  /** With the wrong place for the key, every row would be called lost. */
  private async checkKeyFrom({ plain, copied, outside, absent }: Tally): Promise<void> {
    const { keyed, keyless } = this.messages;
    if (plain + copied + outside > 0 || keyed + keyless === 0 || (keyed > 0 && absent === 0)) return;
    const suggestions = await this.samples.suggest(this.join);
    const error = wrongKeyFrom(this.options, keyed, suggestions);
    if (error !== undefined) throw error;
  }

  /** The service goes on meanwhile, so an absence counts only after the table, the halves, and all of the topic. */
  private async confirmAbsences(rowsReadMs: number): Promise<Tally> {
    const { context, scan, evidence } = this;
    const { signal } = this.options;
    await context.clock.sleep(Math.max(0, rowsReadMs + SETTLE_MS - context.clock.elapsedMs()), signal);
    await halvesThenTopic({
      brokers: () => scan.brokers,
      readHalves: (broker) => this.readHalves(broker),
      readTopic: () => scan.readLater(this.visitor(false)),
    });
    const tally = await this.tally();
    if (tally.absent === 0) return tally;
    // A row's time needn't be its message's, so the window is no bound on where that may lie.
    await scan.readEarlier(this.visitor(false));
    evidence.reachMs = await scan.reachMs();
    return this.options.sinceMs === undefined ? tally : this.tally();
  }

  private async readHalves(broker: string): Promise<void> {
    const isRead = await this.report.orGap(`halves on ${broker}`, async () => {
      await this.republisher?.mark(broker);
      for await (const { half, fate } of readHeld(this.ports, broker, this.options)) {
        for (const key of this.keyFrom(half)) this.join.addHalf(key, fate);
      }
      return true;
    });
    this.evidence.halvesRead &&= isRead === true;
  }

  /** A phantom counts only if the table, read after the topic, has no row for it at any time. */
  private async confirmRows(): Promise<Tally> {
    const { table, window } = this;
    const { applies } = table.source;
    await this.context.clock.sleep(SETTLE_MS, this.options.signal);
    // A day covers the window's edges and any mistake about the zone, and spares most audits the whole table.
    const sinceMs = Math.max(ALL_TIME.sinceMs, window.sinceMs - DAY_MS);
    await table.readAgain({ sinceMs, untilMs: ALL_TIME.untilMs });
    this.evidence.reread = true;
    let tally = await this.tally();
    if (tally.strays > 0 && applies.since && sinceMs > ALL_TIME.sinceMs) {
      await table.readAgain(ALL_TIME);
      tally = await this.tally();
    }
    if (table.rowsRead > 0 || !(applies.since || applies.until)) return tally;
    throw new RmqtxError('USAGE', 'the query returns no rows for any window, yet the topic has messages', {
      hint: ':since and :until are text such as 2027-01-02 15:04:05; for a column of numbers use :since_ms and :until_ms',
    });
  }

  private async repair(): Promise<void> {
    const { republisher, options, context } = this;
    if (republisher === undefined || options.repair === undefined) return;
    const { confirmed, onRepairs } = options.repair;
    let lost = new Set<string>();
    let sinceMs = Number.POSITIVE_INFINITY;
    let resent = 0;
    const flush = async (): Promise<void> => {
      for await (const repairs of republisher.republish(lost, sinceMs - this.table.slackMs, confirmed)) {
        resent += repairs.filter(({ action }) => action === 'resent' || action === 'in-progress').length;
        onRepairs(repairs);
      }
      lost = new Set();
    };
    for await (const keys of this.join.keys()) {
      for (const [key, traces] of keys) {
        const verdict = isAbsent(traces) && judge(key, traces, this.evidence)?.verdict;
        if (verdict !== 'lost' && verdict !== 'discarded') continue;
        lost.add(key);
        sinceMs = Math.min(sinceMs, earliestMsOf(traces, this.evidence));
      }
      if (lost.size >= REPAIR_KEYS) await flush();
    }
    if (lost.size > 0) await flush();
    if (resent === 0) return;
    await context.clock.sleep(SETTLE_MS, options.signal);
    await this.scan.readLater(this.visitor(false));
    this.evidence.scanned = this.scan.complete;
  }

  private async *judgeAll(consumers: Consumers): AsyncGenerator<Finding[]> {
    const { report } = this;
    const { topic, all } = this.options;
    let page: Finding[] = [];
    for await (const keys of this.join.keys()) {
      for (const [key, traces] of keys) {
        const reached = !traces.has(SEEN.unreached);
        if (!all && isPlain(traces) && reached && !consumers.failedOn(topic, key)) {
          report.counts.delivered++;
          continue;
        }
        const onTopic = judge(key, traces, this.evidence);
        if (onTopic === undefined) continue;
        const finding = consumers.follow(onTopic, reached);
        report.count(finding);
        if (all || VERDICTS[finding.verdict] !== 'fine') page.push(finding);
      }
      if (page.length < PAGE) continue;
      yield page.sort(byTimeAndKey);
      page = [];
    }
    yield page.sort(byTimeAndKey);
  }
}

function byTimeAndKey({ time: a = '', key: first }: Finding, { time: b = '', key: second }: Finding): number {
  return (a === b ? first < second : a < b) ? -1 : 1;
}
