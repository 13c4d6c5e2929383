import type { Queue } from '../../model/queue.js';
import {
  type Check,
  type CheckFeed,
  type HalfResult,
  type Outgoing,
  type PlainResult,
  type Producer,
  ReadOnlyError,
  type SendFailure,
} from '../producer.js';
import { ProxyCheckFeed } from './checks.js';
import type { Client } from './client.js';
import { type CallFailure, explainUntyped, sendFailureKind } from './failure.js';
import { ProxyHandle } from './handle.js';
import type { Members } from './member.js';
import { encodeMessage } from './message.js';
import { definitions, METHODS, service } from './protocol.js';
import { requireTransactional, routeOf } from './route.js';

const { Code, MessageType, Permission, TransactionSource } = definitions;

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
    client.unary(METHODS.send, this.request(half, MessageType.TRANSACTION), { connection }, (outcome) => {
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
      const failure = this.failure(outcome, 'send a half to', event.topic);
      const unsafe = outcome.kind === 'status' && STORED_UNSAFELY.includes(outcome.code);
      done(unsafe ? { kind: 'unsafe', handle, error: failure.error } : failure);
    });
  }

  sendPlain(message: Outgoing, done: (result: PlainResult) => void): void {
    this.client.unary(METHODS.send, this.request(message, MessageType.NORMAL), {}, (outcome) => {
      if (outcome.kind === 'ok')
        done({ kind: 'stored', queueOffset: outcome.reply.getEntriesList()[0]?.getOffset() ?? 0 });
      else done(this.failure(outcome, 'send a plain message to', message.event.topic));
    });
  }

  openChecks(onCheck: (check: Check) => void): CheckFeed {
    return new ProxyCheckFeed(this.client, this.members, onCheck);
  }

  private request(outgoing: Outgoing, type: definitions.MessageType): service.SendMessageRequest {
    const message = encodeMessage(outgoing, this.client.resource(outgoing.event.topic), type);
    return new service.SendMessageRequest().setMessagesList([message]);
  }

  private failure(failure: CallFailure, action: string, topic: string): SendFailure {
    const explained = explainUntyped(failure, this.foundTopics.has(topic));
    return { kind: sendFailureKind(failure), error: this.client.error(explained, { action, topic }) };
  }
}
