import { hasCode, RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import { systemClock } from '../../util/clock.js';
import { halfLogIn } from '../half-log.js';
import type { StoredMessage } from '../message.js';
import { REQUEST_TIMEOUT_MS } from '../options.js';
import {
  type HalfRecord,
  type IndexedMessage,
  type OffsetRange,
  type Page,
  type Reader,
  unlessDenied,
} from '../reader.js';
import { retryTopicOf } from '../retries.js';
import { logSource, readRuntime, readSettings } from './broker-state.js';
import { REPLY, REQUEST, SYSTEM_TOPIC } from './codes.js';
import { integerField, jsonBody } from './frame.js';
import { discardedHalves, type HalfSource, inOneLife, pendingHalves, unendedHalves } from './halves.js';
import type { Masters } from './masters.js';
import type { NameServers } from './name-servers.js';
import { untilReadable } from './readable.js';
import { decodeRecord, decodeRecords } from './record.js';

/** Built into every broker, so pulling as it creates no group. */
const READER_GROUP = 'TOOLS_CONSUMER';
const LONG_POLL = 2;
const INLINE_SUBSCRIPTION = 4;
/** A broker looks for held pulls that are due only this often. */
const HOLD_SLACK_MS = 5000;
const RETRY_POLL_MS = 1000;
/** A broker lists no more than 64 records for a key by default; some are set to half that. */
const SHORT_INDEX_LIST = 32;
const EMPTY_PULLS = [REPLY.nothingToPull, REPLY.pullAgain, REPLY.offsetMoved];

export class RemotingReader implements Reader {
  private readonly nameServers: NameServers;
  private readonly masters: Masters;

  constructor(nameServers: NameServers, masters: Masters) {
    this.nameServers = nameServers;
    this.masters = masters;
  }

  /** Queues that a broker has closed to readers are included, so that a scan fails rather than skips them. */
  async queues(topic: string): Promise<readonly Queue[]> {
    return (await this.nameServers.route(topic)).flatMap(({ brokerName: broker, readQueueNums }) =>
      Array.from({ length: readQueueNums }, (_, queueId) => ({ topic, broker, queueId })),
    );
  }

  async range({ broker, topic, queueId }: Queue): Promise<OffsetRange> {
    const offset = async (code: number): Promise<number> =>
      Math.max(0, integerField(await this.masters.ask(broker, code, { topic, queueId }), 'offset'));
    const [min, max] = await Promise.all([offset(REQUEST.minOffset), offset(REQUEST.maxOffset)]);
    return { min: Math.min(min, max), max };
  }

  async offsetAt(queue: Queue, storedMs: number): Promise<number> {
    const { broker, topic, queueId } = queue;
    const timestamp = Math.max(0, Math.floor(storedMs) - 1);
    const [{ min, max }, reply] = await Promise.all([
      this.range(queue),
      this.masters.ask(broker, REQUEST.offsetAt, { topic, queueId, timestamp }),
    ]);
    // The broker picks an index file by its modification time, which can lag, so its answer is verified.
    let offset = Math.min(max, integerField(reply, 'offset'));
    for (let step = 1; offset > min; offset -= step, step *= 2) {
      const [before] = (await this.pull(queue, offset - 1, 1)).messages;
      if (before === undefined || before.storedMs < storedMs) break;
    }
    return Math.max(min, offset);
  }

  async pull(queue: Queue, offset: number, count: number, waitMs = 0): Promise<Page> {
    try {
      return await this.pullAs(READER_GROUP, queue, offset, count, waitMs);
    } catch (error) {
      if (!hasCode(error, 'PERMISSION_DENIED') || !error.message.includes('retry topic does not match'))
        throw error;
    }
    const range = await this.range(queue);
    if (offset < range.min || offset >= range.max) {
      await systemClock.sleep(Math.min(waitMs, RETRY_POLL_MS));
      return { ...range, messages: [] };
    }
    // With ACL, 5.5 lets a retry topic be pulled only as the group in its name. That could create the group, so an
    // account with Get on the topic views the records instead.
    const viewed = await unlessDenied(this.readUnlisted(queue, offset, count, queue.topic));
    return viewed ?? this.pullAs(queue.topic.slice(retryTopicOf('').length), queue, offset, count, 0);
  }

  private async pullAs(
    consumerGroup: string,
    queue: Queue,
    offset: number,
    count: number,
    waitMs: number,
  ): Promise<Page> {
    const fields = {
      consumerGroup,
      topic: queue.topic,
      queueId: queue.queueId,
      queueOffset: offset,
      maxMsgNums: count,
      sysFlag: INLINE_SUBSCRIPTION | (waitMs > 0 ? LONG_POLL : 0),
      commitOffset: 0,
      suspendTimeoutMillis: Math.ceil(waitMs),
      subscription: '*',
      subVersion: 0,
      expressionType: 'TAG',
    };
    const isUnlistedOn4 = queue.topic === SYSTEM_TOPIC.op || queue.topic === SYSTEM_TOPIC.half;
    const source = this.masters.connection(queue.broker);
    const reply = await this.masters.ask(queue.broker, REQUEST.pull, fields, {
      accept: isUnlistedOn4 ? [...EMPTY_PULLS, REPLY.noTopic] : EMPTY_PULLS,
      timeoutMs: REQUEST_TIMEOUT_MS + (waitMs > 0 ? waitMs + HOLD_SLACK_MS : 0),
    });
    if (reply.code === REPLY.noTopic) return this.readUnlisted(queue, offset, count);
    return {
      messages: reply.code === REPLY.ok ? decodeRecords(reply.body) : [],
      min: integerField(reply, 'minOffset'),
      max: integerField(reply, 'maxOffset'),
      source,
    };
  }

  async keptSinceMs(queue: Queue): Promise<number> {
    const { min } = await this.range(queue);
    if (min === 0) return 0;
    // Records of the same millisecond as the oldest one may be gone.
    return (await this.oldestStoredMs(queue, min)) + 1;
  }

  async findByKey(broker: string, topic: string, key: string): Promise<readonly StoredMessage[]> {
    return (await this.queryIndex(broker, topic, key)).messages;
  }

  async lookUp(broker: string, topic: string, key: string): Promise<readonly IndexedMessage[] | undefined> {
    const { messages, isWhole } = await this.queryIndex(broker, topic, key);
    return isWhole ? messages : undefined;
  }

  private async queryIndex(
    broker: string,
    topic: string,
    key: string,
  ): Promise<{ messages: IndexedMessage[]; isWhole: boolean }> {
    const fields = { topic, key, maxNum: 64, beginTimestamp: 0, endTimestamp: Number.MAX_SAFE_INTEGER };
    const reply = await this.masters.ask(broker, REQUEST.queryByKey, fields, { accept: [REPLY.notFound] });
    const isHalfLog = topic === SYSTEM_TOPIC.half || topic === SYSTEM_TOPIC.rocksDbHalf;
    // The index compares only a hash, and lists a record once for each of its keys that matches.
    const listed = decodeRecords(reply.body);
    const exact = listed.filter(
      (message) =>
        (isHalfLog || message.topic === topic) &&
        (message.messageId === key || message.keys.split(' ').includes(key)),
    );
    const distinct = [...new Map(exact.map((message) => [message.commitLogOffset, message])).values()];
    // The index outlives a deleted topic, so a hit counts only if its queue still leads to it.
    const pages = await Promise.all(
      distinct.map(({ queueId, queueOffset }) => this.pull({ topic, broker, queueId }, queueOffset, 1)),
    );
    const messages = distinct.filter(
      (hit, index) => pages[index]?.messages[0]?.commitLogOffset === hit.commitLogOffset,
    );
    const isOn = Number(reply.field('indexLastUpdateTimestamp')) > 0;
    return { messages, isWhole: isOn && listed.length < SHORT_INDEX_LIST };
  }

  async *pendingHalves(broker: string, topic?: string, signal?: AbortSignal): AsyncIterable<HalfRecord> {
    const connection = (): object => this.masters.connection(broker);
    const source = this.until(signal);
    // A broker in RocksDB mode may still hold halves from before the switch.
    yield* pendingHalves(source, connection, broker, topic);
    const log = await halfLogIn(this, broker, readSettings(this.masters, broker));
    if (log.topic === SYSTEM_TOPIC.rocksDbHalf)
      yield* inOneLife(connection, broker, unendedHalves(source, broker, topic));
  }

  dispatched(broker: string): Promise<void> {
    return untilReadable(logSource(this.masters, this.nameServers, broker), systemClock);
  }

  discardedHalves(broker: string, topic?: string, signal?: AbortSignal): AsyncIterable<HalfRecord> {
    const records = discardedHalves(this.until(signal), broker, topic);
    return inOneLife(() => this.masters.connection(broker), broker, records);
  }

  async groupOffset(consumerGroup: string, { broker, topic, queueId }: Queue): Promise<number | undefined> {
    const fields = { consumerGroup, topic, queueId, setZeroIfNotFound: false };
    const reply = await this.masters.ask(broker, REQUEST.groupOffset, fields, { accept: [REPLY.notFound] });
    return reply.code === REPLY.ok ? integerField(reply, 'offset') : undefined;
  }

  /** This reader, with pulls that fail once the signal aborts. A listing may read for long before it yields. */
  private until(signal: AbortSignal | undefined): HalfSource {
    return {
      range: (queue) => this.range(queue),
      groupOffset: (group, queue) => this.groupOffset(group, queue),
      dispatched: (broker) => this.dispatched(broker),
      pull: (queue, offset, count) =>
        signal?.aborted
          ? Promise.reject(new RmqtxError('ABORTED', 'stopped while reading the halves'))
          : this.pull(queue, offset, count),
    };
  }

  /** All queues expire with the one commit log, so its first record is the earliest bound there is. */
  private async oldestStoredMs(queue: Queue, min: number): Promise<number> {
    const runtime = await unlessDenied(readRuntime(this.masters, queue.broker));
    const earliestMs = Number(runtime?.earliestMessageTimeStamp);
    if (earliestMs > 0) return earliestMs;
    const [oldestInQueue] = (await this.pull(queue, min, 1)).messages;
    if (oldestInQueue !== undefined) return oldestInQueue.storedMs;
    const message = `broker ${queue.broker} does not tell how far back it keeps ${queue.topic}`;
    if (runtime !== undefined)
      throw new RmqtxError('BROKER_ERROR', message, { hint: 'run the command again' });
    throw new RmqtxError('PERMISSION_DENIED', message, { hint: 'give this access key Get on the cluster' });
  }

  private async view(broker: string, offset: number, topic?: string): Promise<StoredMessage> {
    return decodeRecord((await this.masters.ask(broker, REQUEST.view, { offset, topic })).body);
  }

  /**
   * 4.9 refuses to pull its op topic, and its half topic until the first check pass, as they have no
   * configuration. It still lists their queue entries, and shows the record behind each.
   */
  private async readUnlisted(
    { broker, topic, queueId }: Queue,
    index: number,
    count: number,
    viewAs?: string,
  ): Promise<Page> {
    const reply = await this.masters.ask(broker, REQUEST.queueEntries, { topic, queueId, index, count });
    const { queueData = [], minQueueIndex = 0, maxQueueIndex = 0 } = jsonBody<QueueEntries>(reply);
    const messages = await Promise.all(
      queueData.map(({ physicOffset }) => this.view(broker, physicOffset, viewAs)),
    );
    return { messages, min: minQueueIndex, max: maxQueueIndex };
  }
}

interface QueueEntries {
  readonly queueData?: readonly { readonly physicOffset: number }[];
  readonly minQueueIndex?: number;
  readonly maxQueueIndex?: number;
}
