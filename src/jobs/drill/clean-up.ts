import { type Cluster, needDirect } from '../../broker/cluster.js';
import { popRetryTopicsOf, retryTopicOf } from '../../broker/retries.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import { allFinished } from '../../util/collections.js';
import { deleteTopic } from '../topic/topic.js';

/** Returns its failure, which must not hide the drill's result. */
async function tryRemoving(
  what: string,
  hint: string,
  remove: () => Promise<unknown>,
): Promise<RmqtxError | undefined> {
  try {
    await remove();
    return undefined;
  } catch (cause) {
    const { code, message } = asRmqtxError(cause);
    return new RmqtxError(code, `${what} may be left behind: ${message}`, { hint, cause });
  }
}

export function removeTopic(cluster: Cluster, topic: string): Promise<RmqtxError | undefined> {
  const hint = `remove it: rmqtx topic delete ${topic} --yes`;
  return tryRemoving(`topic ${topic}`, hint, () => deleteTopic(cluster, topic));
}

/** Removes the consumer group that has its topic's name. */
export function removeGroup(cluster: Cluster, group: string): Promise<RmqtxError | undefined> {
  const direct = needDirect(cluster, 'a drill');
  // What a gRPC consumer didn't acknowledge goes to a topic with one of two names. 4.9 refuses the second.
  const popped = cluster.transport === 'grpc' ? popRetryTopicsOf(group, group) : [];
  const retryTopics = [retryTopicOf(group), ...popped];
  return tryRemoving(`consumer group ${group}`, 'remove it with mqadmin deleteSubGroup', async () => {
    await allFinished((await direct.brokers.list()).map(({ name }) => direct.groups.delete(name, group)));
    await allFinished(retryTopics.map((topic) => direct.topics.delete(topic)));
  });
}
