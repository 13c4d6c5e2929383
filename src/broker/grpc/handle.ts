import { RmqtxError } from '../../model/errors.js';
import type { Decision } from '../../model/script.js';
import type { Deadline } from '../../util/clock.js';
import type { EndResult, Handle } from '../producer.js';
import type { Client } from './client.js';
import type { Connection } from './connection.js';
import { definitions, METHODS, service } from './protocol.js';

/** The proxy keeps a half's offsets in memory for this long, and forgets them on first use. */
const PROXY_MEMORY_MS = 30_000;

const ACKNOWLEDGED: EndResult = { kind: 'acknowledged' };

export interface HalfAtProxy {
  /** Absent for a half that the proxy gave no way to end. */
  readonly connection: Connection | undefined;
  /** The proxy files a half under its producer group, and calls that the topic. */
  readonly group: string;
  readonly messageId: string;
  readonly transactionId: string;
  readonly source: definitions.TransactionSource;
  /** By `performance.now()`. */
  readonly sinceMs: number;
}

export class ProxyHandle implements Handle {
  private used = false;

  constructor(
    private readonly client: Client,
    private readonly half: HalfAtProxy,
  ) {}

  get alive(): boolean {
    const { connection, sinceMs } = this.half;
    return !this.used && connection?.alive === true && performance.now() - sinceMs < PROXY_MEMORY_MS;
  }

  end(decision: Decision, done: (result: EndResult) => void, sendBy?: Deadline): void {
    const client = this.client;
    const { connection, group, messageId, transactionId, source } = this.half;
    if (!this.alive) {
      const error = new RmqtxError(
        'BROKER_UNREACHABLE',
        `proxy ${client.endpoint.name} can no longer end half ${messageId}`,
        { hint: "the broker's check will settle it: run rmqtx check-daemon" },
      );
      process.nextTick(done, { kind: 'failed', error });
      return;
    }
    this.used = true;
    const { COMMIT, ROLLBACK } = definitions.TransactionResolution;
    const request = new service.EndTransactionRequest()
      .setTopic(client.resource(group))
      .setMessageId(messageId)
      .setTransactionId(transactionId)
      .setResolution(decision === 'commit' ? COMMIT : ROLLBACK)
      .setSource(source);
    client.unary(METHODS.end, request, { connection, sendBy }, (outcome) => {
      if (outcome.kind === 'ok') return done(ACKNOWLEDGED);
      const unsent = outcome.kind === 'unsent';
      this.used = !unsent;
      done({
        kind: 'failed',
        error: client.error(outcome, { action: 'end a half of', topic: group }),
        unsent,
      });
    });
  }
}
