import { setMaxListeners } from 'node:events';
import { type DaemonOptions, runDaemon } from '../jobs/check/daemon.js';
import { consume } from '../jobs/consume/consume.js';
import type { ConsumedEvent, ConsumeOptions, ConsumeSummary, Handler } from '../jobs/consume/types.js';
import { type OpenContext, openContext } from '../jobs/open.js';
import { type ReconcileOptions, reconcile } from '../jobs/reconcile/ledger/reconcile.js';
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
import { businessTransactions } from './transaction.js';
import type { Abortable, BusinessTransaction, ConnectOptions, EventInput, Receipt } from './types.js';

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
  private readonly present: ReturnType<typeof businessTransactions>;
  private closed: Promise<void> | undefined;

  constructor(
    private readonly context: OpenContext,
    private readonly options: SenderOptions,
  ) {
    setMaxListeners(0, this.closing.signal);
    this.sender = new Sender(context, options);
    this.present = businessTransactions(context.ledger.db.dialect.name);
  }

  /** Creates the topic on every master. Repeating it changes nothing. */
  async createTopic(topic: string, options: CreateTopicOptions = {}): Promise<void> {
    await this.run(options, (signal) => createTopic(this.context.cluster, topic, { ...options, signal }));
  }

  /** Sends one event whose decision is already known. Default: commit. */
  async send(event: EventInput, options: Abortable & { readonly decision?: Word } = {}): Promise<Receipt> {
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
    event: EventInput,
    work: (tx: BusinessTransaction<Connection>) => unknown,
    options: Abortable = {},
  ): Promise<Receipt> {
    let thrown: { error: unknown } | undefined;
    const local: Local = {
      kind: 'ledger',
      word: 'commit',
      work: async (tx) => {
        thrown = undefined;
        try {
          await work(this.present(tx));
        } catch (error) {
          thrown = { error };
          throw error;
        }
      },
    };
    return this.submit(eventOf(event), local, options).catch((error: unknown) =>
      Promise.reject(thrown ? thrown.error : error),
    );
  }

  /** Stores the half, for a transaction that you own. Throws ALREADY_DECIDED if the key needs no work. */
  async prepare(input: EventInput, options: Abortable = {}): Promise<Prepared> {
    const event = eventOf(input);
    return prepare({
      context: this.context,
      key: event.key,
      decideWithinMs: this.options.decideWithinMs ?? DEFAULT_DECIDE_WITHIN_MS,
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
    return this.run(options, (signal) => runDaemon(this.context, { ...options, signal }));
  }

  /**
   * Applies each key once for the group: `apply` runs in the transaction that records the key. An event whose
   * `apply` throws is retried, then parked. Resolves when the signal aborts or the client closes.
   */
  consume<Connection = unknown>(
    options: Omit<ConsumeOptions, 'handler'>,
    apply: (event: ConsumedEvent, tx: BusinessTransaction<Connection>) => unknown,
  ): Promise<ConsumeSummary> {
    const handler: Handler = { kind: 'transactional', handle: (event, tx) => apply(event, this.present(tx)) };
    return this.run(options, (signal) => consume(this.context, { ...options, handler, signal }));
  }

  /** Compares the ledger with the topic. Nothing changes on the broker. */
  reconcile(options: ReconcileOptions = {}): Reconciliation {
    const report = new Report();
    const pages = reconcile(this.context, options, report);
    const next = (): ReturnType<typeof pages.next> => this.run(options, () => pages.next());
    return {
      report,
      async *[Symbol.asyncIterator]() {
        for (let page = await next(); !page.done; page = await next()) {
          for (const { finding } of page.value) yield finding;
        }
      },
    };
  }

  /** Finishes the sends that were submitted, stops everything else, and disconnects. */
  close(): Promise<void> {
    this.closed ??= (async () => {
      this.closing.abort();
      try {
        await this.sender.drain();
      } finally {
        await this.context.clock.turn();
        await Promise.allSettled(this.running);
        await this.context.close();
      }
    })();
    return this.closed;
  }

  private requireLive({ signal }: Abortable): void {
    if (this.closing.signal.aborted) throw new RmqtxError('ABORTED', 'the client is closed');
    if (signal?.aborted) throw new RmqtxError('ABORTED', 'the call was aborted', { cause: signal.reason });
  }

  private async run<Result>(
    options: Abortable,
    job: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    this.requireLive(options);
    const result = job(AbortSignal.any([this.closing.signal, ...(options.signal ? [options.signal] : [])]));
    this.running.add(result);
    return result.finally(() => this.running.delete(result));
  }

  private async submit(event: BusinessEvent, local: Local, options: Abortable): Promise<Receipt> {
    this.requireLive(options);
    const { outcome, pending, error } = await new Promise<SendResult>((done) =>
      this.sender.submit(event, local, done, options.signal),
    );
    if (outcome === 'failed') throw error;
    const settled = pending === undefined;
    if (outcome === 'committed') return { outcome, decision: 'commit', settled };
    const reading = this.context.ledger.events.find([event]);
    this.running.add(reading);
    const [row] = await reading.finally(() => this.running.delete(reading));
    return { outcome, decision: row && decisionIn(row.state), settled };
  }
}
