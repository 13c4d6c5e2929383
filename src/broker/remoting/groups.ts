import type { Queue } from '../../model/queue.js';
import type { Groups } from '../groups.js';
import { REPLY, REQUEST } from './codes.js';
import { jsonBody } from './frame.js';
import type { Masters } from './masters.js';

export class RemotingGroups implements Groups {
  constructor(private readonly masters: Masters) {}

  async ensure(broker: string, group: string): Promise<void> {
    if (await this.hasGroup(broker, group)) return;
    await this.masters.ask(
      broker,
      REQUEST.putGroup,
      { group },
      { body: JSON.stringify({ groupName: group }) },
    );
  }

  async delete(broker: string, groupName: string): Promise<void> {
    await this.masters.ask(broker, REQUEST.deleteGroup, { groupName, cleanOffset: true });
  }

  async commitOffset(consumerGroup: string, queue: Queue, commitOffset: number): Promise<void> {
    const { broker, topic, queueId } = queue;
    await this.masters.ask(broker, REQUEST.commitGroupOffset, {
      consumerGroup,
      topic,
      queueId,
      commitOffset,
    });
  }

  private async hasGroup(broker: string, group: string): Promise<boolean> {
    const answers = { accept: [REPLY.noGroup, REPLY.unsupported], acceptRemark: 'No group in this broker' };
    const { code } = await this.masters.ask(broker, REQUEST.groupConfig, { group }, answers);
    if (code !== REPLY.unsupported) return code === REPLY.ok;
    const all = await this.masters.ask(broker, REQUEST.allGroups);
    return Object.hasOwn(
      jsonBody<{ subscriptionGroupTable?: object }>(all).subscriptionGroupTable ?? {},
      group,
    );
  }
}
