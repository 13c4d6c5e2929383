import { AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { type DaemonOptions, runMonitoredDaemon } from '../jobs/check/daemon.js';
import { consume } from '../jobs/consume/consume.js';
import type { ConsumedEvent, ConsumeOptions, ConsumeSummary, Handler } from '../jobs/consume/types.js';
import { type OpenContext, openContext } from '../jobs/open.js';
import { reconcile } from '../jobs/reconcile/ledger/reconcile.js';
import { type RepairOptions, repairAndReconcile } from '../jobs/reconcile/ledger/repair.js';
import { Report } from '../jobs/reconcile/report.js';
import type { Local, SendResult } from '../jobs/send/flight.js';
import { localFor } from '../jobs/send/plan.js';
import { validateSendGroup } from '../jobs/send/route.js';
import { type SendSummary, sendAll } from '../jobs/send/send-all.js';
import { DEFAULT_DECIDE_WITHIN_MS, Sender, type SenderOptions } from '../jobs/send/sender.js';
import { type Resolution, resolve } from '../jobs/settle/resolve.js';
import { type CreateTopicOptions, createTopic } from '../jobs/topic/topic.js';
import { RmqtxError } from '../model/errors.js';
import type { BusinessEvent } from '../model/event.js';
import { type Decision, parseWord, type Word } from '../model/script.js';
import { decisionIn } from '../model/state.js';
import type { Finding } from '../model/verdict.js';
import { type BulkEvent, batchesOf, eventOf } from './input.js';
import { type Prepared, prepare } from './prepared.js';
import { Transactor } from './transact.js';
import { inCallerContext, UserCode } from './transaction.js';
import type { Abortable, BusinessTransaction, ConnectOptions, EventInput, Receipt } from './types.js';

export interface ReconcileOptions extends RepairOptions {
  /** First send the lost and discarded keys again. `dryRun`, `confirmed` and `onRepairs` go with it. */
  readonly repair?: boolean;
}

export type ApplyOptions = Omit<ConsumeOptions, 'handler' | 'takeOver'>;

/** Iterate it for the findings; `report` is final once they end. */
export interface Reconciliation extends AsyncIterable<Finding> {
  readonly report: Report;
}

export async function connect(options: ConnectOptions): Promise<Client> {
  const { namesrv, createLedger = true, group, endpoints, decideWithinMs, maxInFlight } = options;
  validateSendGroup(group, endpoints);
  for (const [name, value] of Object.entries({ decideWithinMs, maxInFlight })) {
    if (value === undefined || (Number.isSafeInteger(value) && value > 0)) continue;
    throw new RmqtxError('USAGE', `${name} is ${value}`, { hint: 'give a whole number above 0' });
  }
  if (!options.ledger)
    throw new RmqtxError('USAGE', 'no ledger was named', { hint: "pass { ledger: './rmqtx.db' }" });
  const context = await openContext(
    { ...options, namesrv: typeof namesrv === 'string' ? namesrv.split(/[;,]/) : namesrv },
    createLedger ? async () => {} : undefined,
  );
  return new Client(context, { group, decideWithinMs, maxInFlight });
}

/** One ledger and one cluster. Share it: concurrent calls are batched. Failures are RmqtxErrors. */
export class Client {
  private readonly sender: Sender;
  private readonly closing = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  private readonly userCode: UserCode;
  private readonly transactor: Transactor;
  private readonly decideWithinMs: number;
  /** The sender serves every caller, so it runs in the async context of none. */
  private readonly ownContext = new AsyncResource('rmqtx');
  private closed: Promise<void> | undefined;

  constructor(
    private readonly context: OpenContext,
    private readonly options: SenderOptions,
  ) {
    setMaxListeners(0, this.closing.signal);
    this.sender = new Sender(context, options);
    this.userCode = new UserCode(context.ledger);
    this.decideWithinMs = options.decideWithinMs ?? DEFAULT_DECIDE_WITHIN_MS;
    this.transactor = new Transactor(context, this.decideWithinMs);
  }

  /** Creates the topic on every master. Repeating it changes nothing. */
  async createTopic(topic: string, options: CreateTopicOptions = {}): Promise<void> {
    await this.run(options, (signal) => createTopic(this.context.cluster, topic, { ...options, signal }));
  }

  /** Sends one event whose decision is already known. Default: commit. */
  async send(event: EventInput, options: Abortable & { readonly decision?: Word } = {}): Promise<Receipt> {
    this.requireLive(options);
    return this.submit(
      eventOf(event),
      { kind: 'ledger', word: parseWord(options.decision ?? 'commit') },
      options,
    );
  }

  /** Sends any number of events in flat memory. Single failures are counted; one that stops the rest is thrown. */
  async sendAll(
    events: Iterable<BulkEvent> | AsyncIterable<BulkEvent>,
    options: Abortable = {},
  ): Promise<SendSummary> {
    return this.run(options, async (signal) => {
      const plan = { script: ['commit'] } as const;
      const summary = await sendAll(
        this.context,
        { batches: () => batchesOf(events) },
        { ...this.options, signal, localFor: (row, position) => localFor(plan, row, position) },
      );
      if (summary.stoppedBy !== undefined) throw summary.stoppedBy;
      this.requireLive({ signal });
      return summary;
    });
  }

  /**
   * Stores the half, runs `work` in the transaction that commits the decision, then delivers. If `work` throws,
   * its writes are undone, nothing is delivered, and the error is thrown again. It may run twice if the
   * transaction is lost, so it should touch only the database.
   */
  async transact<Connection = unknown>(
    input: EventInput,
    work: (tx: BusinessTransaction<Connection>) => unknown,
    options: Abortable = {},
  ): Promise<Receipt> {
    this.requireLive(options);
    const event = eventOf(input);
    const submit = (local: Local): Promise<Receipt> => this.submit(event, local, options);
    return this.track(this.transactor.transact(event, this.userCode.bind(work), submit));
  }

  /** Stores the half, for a transaction that you own. Throws ALREADY_DECIDED if the key needs no work. */
  async prepare(input: EventInput, options: Abortable = {}): Promise<Prepared> {
    this.requireLive(options);
    const event = eventOf(input);
    return prepare({
      context: this.context,
      key: event.key,
      decideWithinMs: this.decideWithinMs,
      closing: this.closing.signal,
      submit: (local) => this.submit(event, local, options),
    });
  }

  /** Decides held keys, or gives up unsent ones. */
  resolve(
    topic: string,
    keys: readonly string[],
    decision: Decision,
    options: Abortable = {},
  ): Promise<Resolution[]> {
    return this.run(options, () => resolve(this.context, topic, keys, decision));
  }

  /** Answers the broker's checks until the signal aborts or the client closes. One must run for each ledger. */
  check(options: DaemonOptions = {}): Promise<void> {
    return this.run(options, (signal) =>
      runMonitoredDaemon(this.context, { ...inCallerContext(options), signal }),
    );
  }

  /**
   * Applies each key once for the group: `apply` runs in the transaction that records the key. An event whose
   * `apply` throws is retried, then parked. Resolves when the signal aborts or the client closes.
   */
  async consume<Connection = unknown>(
    options: ApplyOptions,
    apply: (event: ConsumedEvent, tx: BusinessTransaction<Connection>) => unknown,
  ): Promise<ConsumeSummary> {
    const bound = this.userCode.bind<Connection, ConsumedEvent>((tx, event) => apply(event, tx));
    const handler: Handler = { kind: 'apply', handle: (event, loan) => bound(loan, event) };
    return this.run(options, (signal) =>
      consume(this.context, { ...inCallerContext(options), handler, signal }),
    );
  }

  /** Compares the ledger with the topic. Without `repair`, nothing changes on the broker. */
  reconcile(options: ReconcileOptions = {}): Reconciliation {
    const report = new Report();
    const job = options.repair ? repairAndReconcile : reconcile;
    const pages = job(this.context, { ...inCallerContext(options), signal: this.signalFor(options) }, report);
    const next = (): ReturnType<typeof pages.next> => this.run(options, () => pages.next());
    return {
      report,
      async *[Symbol.asyncIterator]() {
        try {
          for (let page = await next(); !page.done; page = await next()) {
            for (const { finding } of page.value) yield finding;
          }
        } finally {
          await pages.return(undefined);
        }
      },
    };
  }

  /** Finishes the sends that were submitted, stops everything else, and disconnects. */
  async close(): Promise<void> {
    this.userCode.refuseInsideWork();
    this.closed ??= (async () => {
      this.closing.abort();
      await Promise.allSettled(this.running);
      await this.sender.drain();
      // The last receipts may still have to be read.
      await this.context.clock.turn();
      await Promise.allSettled(this.running);
      await this.context.close();
    })();
    return this.closed;
  }

  private requireLive({ signal }: Abortable): void {
    this.userCode.refuseInsideWork();
    if (this.closing.signal.aborted) throw new RmqtxError('ABORTED', 'the client is closed');
    if (signal?.aborted) throw new RmqtxError('ABORTED', 'the call was aborted', { cause: signal.reason });
  }

  private async run<Result>(
    options: Abortable,
    job: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    this.requireLive(options);
    return this.track(job(this.signalFor(options)));
  }

  private signalFor({ signal }: Abortable): AbortSignal {
    return signal ? AbortSignal.any([this.closing.signal, signal]) : this.closing.signal;
  }

  /** `close` waits for it. */
  private track<Result>(result: Promise<Result>): Promise<Result> {
    this.running.add(result);
    return result.finally(() => this.running.delete(result));
  }

  private async submit(event: BusinessEvent, local: Local, { signal }: Abortable): Promise<Receipt> {
    const { outcome, pending, error } = await new Promise<SendResult>((done) =>
      this.ownContext.runInAsyncScope(() => this.sender.submit(event, local, done, signal)),
    );
    if (outcome === 'failed') throw error;
    const settled = pending === undefined;
    if (outcome === 'committed') return { outcome, decision: 'commit', settled };
    const [row] = await this.track(this.context.ledger.events.find([event]));
    return { outcome, decision: row && decisionIn(row.state), settled };
  }
}
