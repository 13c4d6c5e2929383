import type { Direct } from '../../broker/cluster.js';
import type { StoredMessage } from '../../broker/message.js';
import type { Reader } from '../../broker/reader.js';
import { scanQueue } from '../../broker/scan.js';
import { offsetSince } from '../../inspect/queue-search.js';
import { asRmqtxError, hasCode } from '../../model/errors.js';
import { attemptIn } from '../../model/marker.js';
import { UNSETTLED } from '../../model/state.js';
import type { Context } from '../context.js';
import type { Observer } from './notices.js';
import { oldestStartedMs } from './until-settled.js';

const DISCARD_TOPIC = 'TRANS_CHECK_MAX_TIME_TOPIC';
const POLL_MS = 5000;
const DENIED_POLL_MS = 300_000;

interface Place {
  next: number;
  /** Records before this offset were there when the watch began. */
  readonly liveFrom: number;
}

/**
 * Reports this ledger's halves as brokers discard them, and at the start those whose events are still
 * unsettled. A round with nothing new costs a master two offset requests.
 */
export async function watchDiscards(context: Context, observe: Observer, signal: AbortSignal): Promise<void> {
  const { direct, transport } = context.cluster;
  if (transport === 'grpc') {
    observe({ kind: 'blind', reason: 'a proxy does not count checks, so no alert comes as the limit nears' });
  }
  if (direct === undefined) {
    observe({ kind: 'blind', reason: 'gRPC alone does not show discarded halves; add --namesrv' });
    return;
  }
  await new DiscardWatch(context, direct.reader, direct, observe, signal).run();
}

class DiscardWatch {
  private readonly places = new Map<string, Place>();
  private readonly deniedUntilMs = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly reader: Reader,
    private readonly direct: Direct,
    private readonly observe: Observer,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const { clock } = this.context;
    while (!this.signal.aborted) {
      // The daemon's registration reports the servers that are away.
      const brokers = await this.direct.brokers.list().catch(() => []);
      const due = brokers.filter(({ name }) => (this.deniedUntilMs.get(name) ?? 0) <= clock.elapsedMs());
      await Promise.all(due.map(({ name }) => this.read(name).catch((error) => this.failed(name, error))));
      await clock.sleep(POLL_MS, this.signal);
    }
  }

  private async read(broker: string): Promise<void> {
    const { reader, signal } = this;
    const { ledger } = this.context;
    const queue = { topic: DISCARD_TOPIC, broker, queueId: 0 };
    const range = await reader.range(queue);
    let place = this.places.get(broker);
    // Offsets go back when a broker loses its store.
    if (place === undefined || place.next > range.max) {
      const sinceMs = oldestStartedMs(await ledger.events.backlog());
      const nowMs = await ledger.db.nowMs();
      const next =
        sinceMs === undefined ? range.max : await offsetSince(reader, queue, range, sinceMs, nowMs);
      place = { next, liveFrom: range.max };
      this.places.set(broker, place);
      await this.noteMode(broker);
    }
    for await (const page of scanQueue(reader, queue, Math.max(place.next, range.min), range.max, signal)) {
      await this.report(broker, page, place.liveFrom);
      place.next = (page.at(-1) as StoredMessage).queueOffset + 1;
    }
  }

  private async report(broker: string, page: readonly StoredMessage[], liveFrom: number): Promise<void> {
    const { ledger } = this.context;
    const ours = page.filter(({ messageId }) => attemptIn(messageId, ledger.id) !== undefined);
    const old = ours.filter(({ queueOffset }) => queueOffset < liveFrom);
    const events = await ledger.events.find(old.map(({ topic, keys }) => ({ topic, key: keys })));
    const owed = old.filter(({ messageId }, index) => {
      const event = events[index];
      return event && event.attempt === attemptIn(messageId, ledger.id) && UNSETTLED.includes(event.state);
    });
    for (const { topic, keys } of [...owed, ...ours.slice(old.length)]) {
      this.observe({ kind: 'discarded', topic, key: keys, broker });
    }
  }

  private async noteMode(broker: string): Promise<void> {
    const settings = await this.direct.brokers.settings(broker).catch(() => undefined);
    if (!settings?.rocksDbTransactions) return;
    const reason = `broker ${broker} keeps transactions in RocksDB, which counts no checks and records no discards`;
    this.observe({ kind: 'blind', reason });
  }

  private failed(broker: string, error: unknown): void {
    if (hasCode(error, 'PERMISSION_DENIED')) {
      this.deniedUntilMs.set(broker, this.context.clock.elapsedMs() + DENIED_POLL_MS);
      this.observe({ kind: 'blind', reason: `discarded halves cannot be read: ${error.message}` });
    } else if (!hasCode(error, 'BROKER_UNREACHABLE', 'ABORTED')) {
      this.observe({
        kind: 'trouble',
        task: `reading the discards of ${broker}`,
        error: asRmqtxError(error),
      });
    }
  }
}
