import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import type { Deadline } from '../../util/clock.js';
import type { ClusterOptions } from '../options.js';
import {
  type Check,
  type CheckFeed,
  type HalfResult,
  type Outgoing,
  type PlainProducer,
  type PlainResult,
  ReadOnlyError,
  type SendFailure,
} from '../producer.js';
import { ping } from './broker-state.js';
import { RemotingCheckFeed } from './checks.js';
import { PERMISSION, REPLY, REQUEST } from './codes.js';
import type { Connection } from './connection.js';
import { type Frame, integerField } from './frame.js';
import { type EndTemplates, endTemplates, RemotingHandle } from './handle.js';
import { malformed } from './malformed.js';
import { Masters } from './masters.js';
import { combined, type NameServers } from './name-servers.js';
import { isDenial, refusal } from './refusal.js';
import { RequestTemplate } from './request.js';

/** What all sends of one group to one queue share. */
interface Templates {
  readonly group: string;
  readonly broker: string;
  readonly half: RequestTemplate;
  readonly plain: RequestTemplate;
  readonly ends: EndTemplates;
  readonly halfProperties: string;
}

const PREPARED = 4;

export class RemotingProducer implements PlainProducer {
  private readonly masters: Masters;
  private readonly templatesByQueue = new WeakMap<Queue, Templates>();
  private readonly feeds = new Set<CheckFeed>();

  constructor(
    private readonly nameServers: NameServers,
    private readonly options: ClusterOptions,
  ) {
    this.masters = new Masters(nameServers, options);
  }

  groupFor(_topic: string, wanted: string): string {
    return wanted;
  }

  async queues(topic: string): Promise<readonly Queue[]> {
    const writable = (await this.nameServers.route(topic)).filter(({ perm }) => perm & PERMISSION.write);
    const failures: RmqtxError[] = [];
    const found = await Promise.all(
      writable.map(async ({ brokerName: broker, readQueueNums, writeQueueNums }) => {
        try {
          await ping(this.masters, broker);
        } catch (error) {
          failures.push(asRmqtxError(error));
          return [];
        }
        // A message in a queue past the read count would reach no consumer.
        const length = Math.min(readQueueNums, writeQueueNums);
        return Array.from({ length }, (_, queueId): Queue => ({ topic, broker, queueId }));
      }),
    );
    const queues = found.flat();
    if (queues.length > 0) return queues;
    if (failures.length > 0) throw combined(failures);
    throw new ReadOnlyError(topic);
  }

  sendHalf(half: Outgoing, done: (result: HalfResult) => void): void {
    const templates = this.templatesFor(half);
    const connection = this.masters.connection(templates.broker);
    const values = [String(Date.now()), templates.halfProperties + propertiesOf(half)];
    connection.send(templates.half, values, half.compressed?.bytes ?? half.event.body, {
      onReply: (reply) => done(halfResult(connection, templates, half.messageId, reply)),
      onFailure: (error, sent) => done({ kind: sent ? 'uncertain' : 'refused', error }),
    });
  }

  sendPlain(message: Outgoing, done: (result: PlainResult) => void, sendBy?: Deadline): void {
    const { broker, plain } = this.templatesFor(message);
    const connection = this.masters.connection(broker);
    connection.send(
      plain,
      [String(Date.now()), propertiesOf(message)],
      message.compressed?.bytes ?? message.event.body,
      {
        sendBy,
        onReply: (reply) => done(plainResult(connection, plain, reply)),
        onFailure: (error, sent) => done({ kind: sent ? 'uncertain' : 'refused', error }),
      },
    );
  }

  openChecks(onCheck: (check: Check) => void, role?: string): CheckFeed {
    const feed = new RemotingCheckFeed(this.nameServers, this.options, onCheck, role);
    this.feeds.add(feed);
    return {
      clientId: feed.clientId,
      register: (subscriptions) => feed.register(subscriptions),
      close: () => {
        this.feeds.delete(feed);
        return feed.close();
      },
    };
  }

  async close(): Promise<void> {
    this.masters.close();
    await Promise.all([...this.feeds].map((feed) => feed.close()));
  }

  private templatesFor({ queue, group, compressed }: Outgoing): Templates {
    if (queue === undefined) throw new TypeError('a remoting send needs one of Producer.queues()');
    if (compressed) return newTemplates(queue, group, this.options, compressed.sysFlag);
    let templates = this.templatesByQueue.get(queue);
    if (templates?.group !== group) {
      templates = newTemplates(queue, group, this.options);
      this.templatesByQueue.set(queue, templates);
    }
    return templates;
  }
}

/**
 * Send fields: a group, b topic, c topic to copy when auto-creating, d its queues, e queue id, f sysFlag,
 * g born time, h user flag, i properties. The optional ones only cost the broker time.
 */
function newTemplates(
  { topic, broker, queueId }: Queue,
  group: string,
  { credentials }: ClusterOptions,
  sysFlag = 0,
): Templates {
  // Naming the topic itself in `c` stops the broker from creating an untyped one.
  const fields = { a: group, b: topic, c: topic, d: 1, e: queueId, h: 0 };
  return {
    group,
    broker,
    half: new RequestTemplate(REQUEST.send, { ...fields, f: sysFlag | PREPARED }, ['g', 'i'], credentials),
    plain: new RequestTemplate(REQUEST.send, { ...fields, f: sysFlag }, ['g', 'i'], credentials),
    ends: endTemplates({ topic, producerGroup: group, bname: broker }, credentials),
    halfProperties: `TRAN_MSG\x01true\x02PGROUP\x01${group}\x02`,
  };
}

/** The event was validated, so none of its text holds a separator. */
function propertiesOf({ event: { key, tag, properties }, messageId }: Outgoing): string {
  let text = `UNIQ_KEY\x01${messageId}\x02`;
  if (key !== '') text += `KEYS\x01${key}\x02`;
  if (tag !== undefined) text += `TAGS\x01${tag}\x02`;
  if (properties === undefined) return text;
  for (const [name, value] of Object.entries(properties)) text += `${name}\x01${value}\x02`;
  return text;
}

function storedUnsafely({ code }: Frame): boolean {
  return code === REPLY.flushTimeout || code === REPLY.slaveUnavailable || code === REPLY.slaveTimeout;
}

function halfResult(
  connection: Connection,
  templates: Templates,
  messageId: string,
  reply: Frame,
): HalfResult {
  if (reply.code !== REPLY.ok && !storedUnsafely(reply)) return failure(connection, templates.half, reply);
  let handle: RemotingHandle;
  try {
    const halfOffset = integerField(reply, 'queueOffset');
    handle = new RemotingHandle(connection, templates.ends, halfOffset, commitLogOffsetOf(reply), messageId);
  } catch (error) {
    return { kind: 'uncertain', error: asRmqtxError(error) };
  }
  if (reply.code === REPLY.ok) return { kind: 'stored', handle };
  return { kind: 'unsafe', handle, error: unsafe(connection, reply) };
}

function plainResult(connection: Connection, asked: RequestTemplate, reply: Frame): PlainResult {
  if (reply.code !== REPLY.ok && !storedUnsafely(reply)) return failure(connection, asked, reply);
  try {
    const queueOffset = integerField(reply, 'queueOffset');
    return {
      kind: 'stored',
      queueOffset,
      unsafe: reply.code === REPLY.ok ? undefined : unsafe(connection, reply),
    };
  } catch (error) {
    return { kind: 'uncertain', error: asRmqtxError(error) };
  }
}

/** The reply's msgId is the store host and then the offset, in hex. */
function commitLogOffsetOf(reply: Frame): number {
  const offset = Number(`0x${reply.field('msgId')?.slice(-16)}`);
  if (Number.isSafeInteger(offset)) return offset;
  throw malformed('a send result with no offset in its msgId');
}

function unsafe({ target }: Connection, { code }: Frame): RmqtxError {
  const lacking = code === REPLY.flushTimeout ? 'flush it to disk' : 'copy it to a slave';
  return new RmqtxError('BROKER_ERROR', `${target.label} stored the message but did not ${lacking} in time`, {
    hint: "check the broker's disk and its slaves",
  });
}

function failure(connection: Connection, asked: RequestTemplate, reply: Frame): SendFailure {
  // The route that we hold is older than the drain.
  if (reply.code === REPLY.noPermission && reply.remark.includes('sending message is forbidden'))
    return { kind: 'refused', error: new ReadOnlyError(String(asked.fields.b)) };
  const error = refusal(connection.target, asked, reply);
  // Older brokers report flow control as a general error.
  if (reply.code === REPLY.busy || reply.remark.startsWith('[PC_SYNCHRONIZED]'))
    return { kind: 'busy', error };
  // An exception may have been thrown after the append.
  const crashed =
    reply.code === REPLY.systemError && !isDenial(reply) && /Exception|UNKNOWN/.test(reply.remark);
  return { kind: crashed ? 'uncertain' : 'refused', error };
}
