import { EventEmitter, once } from 'node:events';
import type { RmqtxError } from '../../model/errors.js';
import { REQUEST_TIMEOUT_MS } from '../options.js';
import type { Delivery, Receiver } from '../receiver.js';
import type { Call } from './call.js';
import type { Client } from './client.js';
import type { Connection } from './connection.js';
import { type CallFailure, type Purpose, statusFailure } from './failure.js';
import { Member, type Members } from './member.js';
import { ProxyMessage } from './message.js';
import { createDuration, definitions, METHODS, service } from './protocol.js';
import { routeOf } from './route.js';

const { Code, Permission } = definitions;

/** The shortest poll and the largest batch that a proxy allows. */
const POLL_MS = 5000;
const MAX_BATCH = 32;
const INVISIBLE_MS = 30_000;
const RENEW_MS = 10_000;

export async function openReceiver(
  client: Client,
  members: Members,
  topic: string,
  group: string,
): Promise<Receiver> {
  const receiver = new ProxyReceiver(client, members, topic, group);
  try {
    await receiver.join();
    return receiver;
  } catch (error) {
    await receiver.close();
    throw error;
  }
}

/** A poll reads one broker, so each has its own: an idle broker doesn't hold up a busy one. */
class ProxyReceiver implements Receiver {
  private readonly client: Client;
  private readonly purpose: Required<Purpose>;
  private readonly member: Member;
  private readonly everything = new definitions.FilterExpression()
    .setType(definitions.FilterType.TAG)
    .setExpression('*');
  private readonly polls = new Map<string, Call | undefined>();
  private readonly events = new EventEmitter();
  private readonly ready: Delivery[] = [];
  private queueByBroker = new Map<string, definitions.MessageQueue>();
  private joined: { connection: Connection | undefined; atMs: number } | undefined;
  private error: RmqtxError | undefined;
  private closed = false;

  constructor(client: Client, members: Members, topic: string, group: string) {
    this.client = client;
    this.purpose = { action: 'read', topic, group };
    const entry = new definitions.SubscriptionEntry()
      .setTopic(client.resource(topic))
      .setExpression(this.everything);
    const subscription = new definitions.Subscription()
      .setGroup(client.resource(group))
      .setSubscriptionsList([entry])
      .setLongPollingTimeout(createDuration(POLL_MS));
    const settings = new definitions.Settings()
      .setClientType(definitions.ClientType.SIMPLE_CONSUMER)
      .setSubscription(subscription);
    this.member = new Member(client, members, { purpose: this.purpose, settings });
  }

  async join(): Promise<void> {
    const connection = this.client.connection();
    if (
      this.joined &&
      this.joined.connection === connection &&
      performance.now() - this.joined.atMs < RENEW_MS
    )
      return;
    const route = await routeOf(this.client, this.purpose.topic, this.purpose.group);
    const readable = route.filter((queue) =>
      [Permission.READ, Permission.READ_WRITE].includes(queue.getPermission()),
    );
    if (readable.length === 0) {
      const failure: CallFailure = { kind: 'status', code: Code.NOT_FOUND, reason: 'no queue is readable' };
      throw this.client.error(failure, this.purpose);
    }
    this.queueByBroker = new Map(readable.map((queue) => [queue.getBroker()?.getName() ?? '', queue]));
    await this.member.renew();
    this.joined = { connection, atMs: performance.now() };
  }

  async receive(count: number, signal?: AbortSignal): Promise<readonly Delivery[]> {
    if (this.closed || signal?.aborted) return [];
    if (this.ready.length === 0 && this.error === undefined) await this.join();
    if (this.ready.length === 0 && this.error === undefined && !this.closed) {
      for (const [broker, queue] of this.queueByBroker) {
        if (!this.polls.has(broker)) this.poll(broker, queue, Math.min(count, MAX_BATCH));
      }
      // It rejects only on abort, which leaves the polls running for the next call.
      await once(this.events, 'polled', { signal }).catch(() => {});
    }
    const error = this.error;
    if (this.closed) return [];
    if (error === undefined || this.ready.length > 0) return this.ready.splice(0, count);
    this.error = undefined;
    this.joined = undefined;
    throw error;
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const call of this.polls.values()) call?.end();
    await this.member.leave();
  }

  private poll(broker: string, queue: definitions.MessageQueue, count: number): void {
    const request = new service.ReceiveMessageRequest()
      .setGroup(this.client.resource(this.purpose.group))
      .setMessageQueue(queue)
      .setFilterExpression(this.everything)
      .setBatchSize(count)
      .setInvisibleDuration(createDuration(INVISIBLE_MS))
      .setLongPollingTimeout(createDuration(POLL_MS));
    let refusal: CallFailure | undefined;
    const onReply = (reply: service.ReceiveMessageResponse): void => {
      const message = reply.getMessage();
      const status = reply.getStatus();
      if (message !== undefined) this.ready.push(this.delivery(message));
      else if (status !== undefined && status.getCode() !== Code.MESSAGE_NOT_FOUND)
        refusal = statusFailure(status);
    };
    const options = { clientId: this.member.clientId, timeoutMs: POLL_MS + REQUEST_TIMEOUT_MS };
    const call = this.client.stream(METHODS.receive, request, options, onReply, (ending) => {
      const failure = refusal ?? ending;
      if (failure !== undefined) this.error = this.client.error(failure, this.purpose);
      this.polls.delete(broker);
      this.events.emit('polled');
    });
    this.polls.set(broker, call);
  }

  private delivery(received: definitions.Message): Delivery {
    const client = this.client;
    const message = new ProxyMessage(received, client.namespace);
    const handle = received.getSystemProperties()?.getReceiptHandle() ?? '';
    const [group, topic] = [client.resource(this.purpose.group), client.resource(this.purpose.topic)];
    const purpose = { ...this.purpose, action: 'acknowledge a message of' };
    const options = { clientId: this.member.clientId };
    return {
      message,
      async acknowledge() {
        const entry = new service.AckMessageEntry().setMessageId(message.messageId).setReceiptHandle(handle);
        const request = new service.AckMessageRequest()
          .setGroup(group)
          .setTopic(topic)
          .setEntriesList([entry]);
        await client.ask(METHODS.acknowledge, request, purpose, options);
      },
      async giveUp() {
        const request = new service.ForwardMessageToDeadLetterQueueRequest()
          .setGroup(group)
          .setTopic(topic)
          .setMessageId(message.messageId)
          .setReceiptHandle(handle);
        await client.ask(METHODS.deadLetter, request, purpose, options);
      },
    };
  }
}
