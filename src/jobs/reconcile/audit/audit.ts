import { needDirect } from '../../../broker/cluster.js';
import { type Consumers, readConsumers } from '../../../inspect/consumers.js';
import { readWaiting } from '../../../inspect/delayed.js';
import { halvesThenTopic, readHeld } from '../../../inspect/halves.js';
import { fromKeys, type KeyFrom, parseKeyFrom, withTag } from '../../../inspect/key-from.js';
import { type PageVisitor, TopicReader } from '../../../inspect/topic/reader.js';
import { RmqtxError } from '../../../model/errors.js';
import type { Queue } from '../../../model/queue.js';
import { validateTopic } from '../../../model/validate.js';
import { type Finding, VERDICTS } from '../../../model/verdict.js';
import type { Context, Ports } from '../../context.js';
import type { Report } from '../report.js';
import { Join } from './join.js';
import { type Evidence, earliestMsOf, isAbsent, isPlain, isStray, judge } from './judge.js';
import { Messages } from './messages.js';
import { checkMatching, checkZone } from './mistakes.js';
import { conclude, type Tally } from './notes.js';
import { Originals } from './originals.js';
import { type Republished, republish } from './republish.js';
import { ALL_TIME, type KeySource, type Window } from './source.js';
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
  readonly consumerGroups?: readonly string[];
  /** Also yields the keys that are fine. */
  readonly all?: boolean;
  /** Republishes lost and discarded keys before the verdicts. Unless `confirmed`, it only says what it would send. */
  readonly repair?: { readonly confirmed: boolean; onRepairs(repairs: readonly Republished[]): void };
  /** Told, before any finding, of a reason to distrust them all. */
  readonly onWarning?: (text: string) => void;
  readonly signal?: AbortSignal;
}

/** The time that a commit may need to become readable, in the table or on the broker. */
const SETTLE_MS = 2000;
/** Findings are sorted by time within a page. */
const PAGE = 20_000;
const LOST_KEYS_AT_ONCE = 200_000;

/** Compares the user's own keys with a topic. Yields the findings a page at a time, and fills in `report`. */
export async function* audit(
  { cluster, clock }: AuditContext,
  options: AuditOptions,
  report: Report,
): AsyncGenerator<Finding[]> {
  const { source, timeZone, signal, sinceMs, untilMs } = options;
  validateTopic(options.topic);
  const ports = { ...needDirect(cluster, 'an audit'), clock };
  const zone = timeZone === undefined ? await source.usualZone() : zoneNamed(timeZone);
  // A query gets whole seconds, and the topic must be read by the same bounds.
  const bounds = {
    sinceMs: sinceMs && Math.floor(Math.max(0, sinceMs) / 1000) * 1000,
    untilMs: untilMs && Math.ceil(untilMs / 1000) * 1000,
  };
  const join = new Join(clock, signal);
  try {
    const table = new Table(source, join, zone, timeZone === undefined);
    yield* new Audit(ports, { ...options, ...bounds }, report, join, table).findings();
  } finally {
    join.close();
  }
}

class Audit {
  private readonly window: Window;
  private readonly keyFrom: KeyFrom;
  private readonly keysAreAliases: boolean;
  private readonly topic: TopicReader;
  private readonly messages: Messages;
  private readonly originals: Originals;
  private readonly evidence: Evidence;
  private readonly startMs: number;

  constructor(
    private readonly ports: Ports,
    private readonly options: AuditOptions,
    private readonly report: Report,
    private readonly join: Join,
    private readonly table: Table,
  ) {
    const { topic, source, tag, sinceMs, untilMs, signal } = options;
    const anyTag = parseKeyFrom(options.keyFrom ?? 'keys');
    const [keyFrom, keysAreAliases] = [withTag(anyTag, tag), anyTag === fromKeys];
    this.keyFrom = keyFrom;
    this.keysAreAliases = keysAreAliases;
    this.startMs = ports.clock.nowMs();
    this.window = { sinceMs: sinceMs ?? ALL_TIME.sinceMs, untilMs: untilMs ?? ALL_TIME.untilMs };
    this.topic = new TopicReader(ports, topic, { reading: report, signal });
    this.messages = new Messages(join, { ...this.window, keyFrom, keysAreAliases, tag });
    this.originals = new Originals(ports, { topic, keyFrom, signal });
    this.evidence = {
      topic,
      source: source.name,
      brokers: [],
      scanned: true,
      halvesRead: true,
      unparsed: 0,
      reread: false,
      knownUntilMs: untilMs ?? source.writtenMs ?? ALL_TIME.untilMs,
      rowsSinceMs: source.applies.since ? this.window.sinceMs : 0,
      keptSinceMs: 0,
      reachMs: 0,
    };
  }

  async *findings(): AsyncGenerator<Finding[]> {
    const { ports, options, report, topic, table, messages, evidence, keyFrom, startMs } = this;
    const { consumerGroups: groups = [], signal } = options;
    // Rows that are read after the window is fixed include those of all its messages.
    await topic.plan(options.sinceMs);
    await table.read(this.window);
    const rowsReadMs = ports.clock.elapsedMs();
    const consumers = await readConsumers(
      ports,
      { topics: [options.topic], groups, keyFrom, signal },
      report,
    );
    await topic.readWindow((queue, page) => messages.add(queue, page, true, consumers.offsetOn(queue)));
    const outsideWindow: PageVisitor = (queue, page) =>
      messages.add(queue, page, false, consumers.offsetOn(queue));

    let tally = await this.tally();
    if (tally.absent > 0) tally = await this.confirmAbsences(rowsReadMs, outsideWindow);
    if (tally.absent + tally.strays > 0 && table.source.live) tally = await this.confirmRows();
    await this.checkFlags(tally);
    const keptSinceMs = await topic.keptSinceMs();
    const brokers = [...topic.brokers];
    evidence.keptSinceMs = keptSinceMs && keptSinceMs + table.slackMs + (await table.aheadMs(ports.clock));
    Object.assign(evidence, { brokers, scanned: topic.complete, unparsed: messages.unparsed });
    if (tally.absent > 0 && (await this.explainAndRepair())) {
      await ports.clock.sleep(SETTLE_MS, signal);
      await topic.readLater(outsideWindow);
      // Nobody has read the halves of a broker that came back meanwhile.
      evidence.halvesRead &&= topic.brokers.size === brokers.length;
      evidence.scanned = topic.complete;
    }

    const isAllFine = tally.absent + tally.strays + tally.copied === 0;
    if (isAllFine && !options.all && groups.length === 0) report.counts.delivered += tally.plain;
    else yield* this.judgeAll(consumers);
    report.counts.foreign += messages.foreign;
    conclude(report, { ...options, startMs, keptSinceMs, tally, table, brokers, messages });
    report.notes.push(...consumers.notes);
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

  private async checkFlags(tally: Tally): Promise<void> {
    const { join, table, messages, options, report } = this;
    const warning = await checkMatching({ join, table, messages, tally }, options);
    if (warning !== undefined) {
      options.onWarning?.(warning);
      report.notes.push(warning);
    }
    const wrongZone = await checkZone({ join, table, messages, tally });
    if (wrongZone !== undefined) report.addGap(`the window's rows`, wrongZone);
  }

  /** The service goes on meanwhile, so an absence counts only after the table, the halves, and all of the topic. */
  private async confirmAbsences(rowsReadMs: number, visit: PageVisitor): Promise<Tally> {
    const { topic, options } = this;
    const { clock } = this.ports;
    await clock.sleep(Math.max(0, rowsReadMs + SETTLE_MS - clock.elapsedMs()), options.signal);
    await halvesThenTopic({
      brokers: () => topic.brokers,
      readHalves: (broker) => this.readOffTopic(broker),
      readTopic: () => topic.readLater(visit),
    });
    const tally = await this.tally();
    if (tally.absent === 0) return tally;
    // A row's time needn't be its message's, so the window is no bound on where that may lie.
    await topic.readEarlier(visit);
    this.evidence.reachMs = await topic.reachMs();
    return options.sinceMs === undefined ? tally : this.tally();
  }

  private async readOffTopic(broker: string): Promise<void> {
    const { ports, options, report, join, messages } = this;
    const read = async (place: string, work: (place: string) => Promise<void>): Promise<void> => {
      if (!(await report.orGap(place, () => work(place).then(() => true)))) this.evidence.halvesRead = false;
    };
    await read(`halves on ${broker}`, async (place) => {
      await this.originals.mark(broker);
      for await (const { half, fate } of readHeld(ports, broker, options)) {
        const keys = messages.keysOf(half, half.storedMs >= this.window.sinceMs ? place : undefined);
        if (fate !== 'none') for (const key of keys) join.addFate(key, fate, half.storedMs, half.tag);
      }
    });
    await read(`delayed messages on ${broker}`, async (place) => {
      for await (const { message, dueMs } of readWaiting(ports, broker, options)) {
        const keys = messages.keysOf(message, dueMs >= this.startMs ? place : undefined);
        for (const key of keys) join.addFate(key, 'delayed', dueMs, message.tag);
      }
    });
  }

  /** A phantom counts only if the table, read after the topic, has no row for it at any time. */
  private async confirmRows(): Promise<Tally> {
    const { table, window } = this;
    const { applies } = table.source;
    await this.ports.clock.sleep(SETTLE_MS, this.options.signal);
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

  /** Looks for the halves of the missing keys. Returns whether a repair may have added to the topic. */
  private async explainAndRepair(): Promise<boolean> {
    const { ports, options, report, join, keyFrom, keysAreAliases } = this;
    const { topic, repair, signal } = options;
    let hasSent = false;
    for await (const { lost, sinceMs } of this.missingKeys()) {
      const finding = () => this.originals.find(lost, sinceMs - this.table.slackMs);
      report.phase = { name: 'Looking for the halves of missing keys', done: lost.size };
      const originals = await (repair ? finding() : report.orGap('the halves of missing keys', finding));
      if (originals === undefined) break;
      for (const key of lost) {
        const half = originals.get(key);
        join.addFate(key, half ? 'rolled-back' : 'never-sent', half?.storedMs, half?.tag);
      }
      if (repair === undefined) continue;
      const phase = { name: 'Repairing', done: 0, total: lost.size };
      report.phase = phase;
      const onRepairs = (repairs: readonly Republished[]): void => {
        hasSent ||= repairs.some(({ action }) => !['no-half', 'ambiguous', 'would-resend'].includes(action));
        phase.done += repairs.length;
        repair.onRepairs(repairs);
      };
      const proof = { topic, sinceMs: this.startMs, known: this.topic.queues, signal };
      await republish(ports, { ...proof, ...repair, keyFrom, keysAreAliases, onRepairs }, lost, originals);
    }
    report.phase = undefined;
    return hasSent;
  }

  /** None of a batch's rows is older than its `sinceMs`. */
  private async *missingKeys(): AsyncGenerator<{ lost: Set<string>; sinceMs: number }> {
    const wanted = this.options.repair ? ['lost', 'discarded'] : ['lost'];
    let batch = { lost: new Set<string>(), sinceMs: Number.POSITIVE_INFINITY };
    for await (const keys of this.join.keys()) {
      for (const [key, traces] of keys) {
        if (!isAbsent(traces) || !wanted.includes(judge(key, traces, this.evidence)?.verdict ?? '')) continue;
        batch.lost.add(key);
        batch.sinceMs = Math.min(batch.sinceMs, earliestMsOf(traces, this.evidence));
      }
      if (batch.lost.size < LOST_KEYS_AT_ONCE) continue;
      yield batch;
      batch = { lost: new Set(), sinceMs: Number.POSITIVE_INFINITY };
    }
    if (batch.lost.size > 0) yield batch;
  }

  private async *judgeAll(consumers: Consumers): AsyncGenerator<Finding[]> {
    const { report, join } = this;
    const { topic, all } = this.options;
    let page: Finding[] = [];
    for await (const keys of join.keys()) {
      for (const [key, traces] of keys) {
        const { unreached } = traces;
        if (!all && isPlain(traces) && !unreached && !consumers.failedOn(topic, key)) {
          report.counts.delivered++;
          continue;
        }
        const onTopic = judge(key, traces, this.evidence, join.tagNamed(traces.tag));
        if (onTopic === undefined) continue;
        const copy = unreached && { ...unreached, queue: this.messages.queues[unreached.queue] as Queue };
        const finding = consumers.follow(onTopic, copy ?? true);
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
