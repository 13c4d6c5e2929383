import { asRmqtxError } from '../../model/errors.js';
import type { Check, CheckFeed, Membership, Subscription } from '../producer.js';
import type { Client } from './client.js';
import { ProxyHandle } from './handle.js';
import { Member, type Members } from './member.js';
import { ProxyMessage } from './message.js';
import { definitions } from './protocol.js';

/**
 * Each topic has a member of its own. A proxy takes a departing client out of its first topic's group
 * only, and refuses all of a client's topics if it refuses one.
 */
export class ProxyCheckFeed implements CheckFeed {
  private readonly onCheck: (check: Check) => void;
  private readonly byTopic = new Map<string, Member>();
  private closed = false;

  constructor(
    private readonly client: Client,
    private readonly members: Members,
    onCheck: (check: Check) => void,
  ) {
    this.onCheck = onCheck;
  }

  async register(subscriptions: readonly Subscription[]): Promise<Membership> {
    const topics = new Set(this.closed ? [] : subscriptions.map(({ topic }) => topic));
    const leaving: Promise<void>[] = [];
    for (const [topic, member] of this.byTopic) {
      if (topics.has(topic)) continue;
      this.byTopic.delete(topic);
      leaving.push(member.leave());
    }
    const results = await Promise.allSettled([...topics].map((topic) => this.memberFor(topic).renew()));
    await Promise.all(leaving);
    const errors = results.flatMap((each) => (each.status === 'rejected' ? [asRmqtxError(each.reason)] : []));
    return {
      joined: errors.length < topics.size ? [this.client.endpoint.name] : [],
      // Topics that waited for one connection share its error.
      failures: [...new Set(errors)],
    };
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.register([]);
  }

  private memberFor(topic: string): Member {
    const known = this.byTopic.get(topic);
    if (known !== undefined) return known;
    const client = this.client;
    const member = new Member(client, this.members, {
      purpose: { action: 'take checks for', topic },
      settings: new definitions.Settings()
        .setClientType(definitions.ClientType.PRODUCER)
        .setPublishing(new definitions.Publishing().setTopicsList([client.resource(topic)])),
      onCheck: (command, connection) => {
        const message = command.getMessage();
        if (message === undefined || this.byTopic.get(topic) !== member) return;
        const half = new ProxyMessage(message, client.namespace);
        const handle = new ProxyHandle(client, {
          connection,
          group: topic,
          messageId: half.messageId,
          transactionId: command.getTransactionId(),
          source: definitions.TransactionSource.SOURCE_SERVER_CHECK,
          sinceMs: performance.now(),
        });
        this.onCheck({ half, group: topic, broker: undefined, checks: undefined, handle });
      },
    });
    this.byTopic.set(topic, member);
    return member;
  }
}
