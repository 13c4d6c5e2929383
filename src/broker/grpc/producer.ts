import type { Queue } from '../../model/queue.js';
import {
  type Check,
  type CheckFeed,
  type HalfResult,
  type Outgoing,
  type Producer,
  ReadOnlyError,
} from '../producer.js';
import { ProxyCheckFeed } from './checks.js';
import type { Client } from './client.js';
import { explainUntyped, sendFailureKind } from './failure.js';
import { ProxyHandle } from './handle.js';
import type { Members } from './member.js';
import { encodeMessage } from './message.js';
import { definitions, METHODS, service } from './protocol.js';
import { requireTransactional, routeOf } from './route.js';

const { Code, Permission, TransactionSource } = definitions;

const WRITABLE = [Permission.WRITE, Permission.READ_WRITE];
const STORED_UNSAFELY = [
  Code.MASTER_PERSISTENCE_TIMEOUT,
  Code.SLAVE_PERSISTENCE_TIMEOUT,
  Code.HA_NOT_AVAILABLE,
];

export class ProxyProducer implements Producer {
  private readonly foundTopics = new Set<string>();

  constructor(
    private readonly client: Client,
    private readonly members: Members,
  ) {}

  groupFor(topic: string): string {
    return topic;
  }

  async queues(topic: string): Promise<readonly Queue[]> {
    const route = await routeOf(this.client, topic);
    this.foundTopics.add(topic);
    if (!route.some((queue) => WRITABLE.includes(queue.getPermission()))) throw new ReadOnlyError(topic);
    return route
      .filter((queue) => queue.getPermission() !== Permission.NONE)
      .map((queue) => ({ topic, broker: queue.getBroker()?.getName() ?? '', queueId: queue.getId() }));
  }

  requireTransactional(topic: string): Promise<void> {
    return requireTransactional(this.client, topic);
  }

  sendHalf(half: Outgoing, done: (result: HalfResult) => void): void {
    const client = this.client;
    const { messageId, event } = half;
    const connection = client.connection();
    const sinceMs = performance.now();
    const request = new service.SendMessageRequest().setMessagesList([
      encodeMessage(half, client.resource(event.topic)),
    ]);
    client.unary(METHODS.send, request, { connection }, (outcome) => {
      const transactionId = outcome.kind === 'ok' && outcome.reply.getEntriesList()[0]?.getTransactionId();
      const handle = new ProxyHandle(client, {
        connection: transactionId ? connection : undefined,
        group: event.topic,
        messageId,
        transactionId: transactionId || '',
        source: TransactionSource.SOURCE_CLIENT,
        sinceMs,
      });
      if (outcome.kind === 'ok') return done({ kind: 'stored', handle });
      const explained = explainUntyped(outcome, this.foundTopics.has(event.topic));
      const error = client.error(explained, { action: 'send a half to', topic: event.topic });
      const unsafe = outcome.kind === 'status' && STORED_UNSAFELY.includes(outcome.code);
      done(unsafe ? { kind: 'unsafe', handle, error } : { kind: sendFailureKind(outcome), error });
    });
  }

  openChecks(onCheck: (check: Check) => void): CheckFeed {
    return new ProxyCheckFeed(this.client, this.members, onCheck);
  }
}
