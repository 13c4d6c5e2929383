import { RmqtxError } from '../../model/errors.js';
import { parseAddress } from '../address.js';
import type { Cluster } from '../cluster.js';
import type { ClusterOptions } from '../options.js';
import { RemotingBrokers } from './brokers.js';
import { RemotingGroupConfigs } from './group-configs.js';
import { RemotingGroups } from './groups.js';
import { Masters } from './masters.js';
import { NameServers } from './name-servers.js';
import { RemotingProducer } from './producer.js';
import { RemotingReader } from './reader.js';
import { RemotingTopics } from './topics.js';

export function openRemoting(
  options: ClusterOptions & { namesrv: readonly string[] },
): Cluster & { transport: 'remoting' } {
  if (options.namesrv.length === 0) {
    throw new RmqtxError('USAGE', 'the list of name servers is empty', { hint: 'give --namesrv host:port' });
  }
  for (const address of options.namesrv) parseAddress(address);
  const nameServers = new NameServers(options.namesrv, options);
  // Reads don't share the producer's connections: a slow page must not delay a commit or kill its handle.
  const masters = new Masters(nameServers, options);
  const producer = new RemotingProducer(nameServers, options);
  return {
    transport: 'remoting',
    addresses: options.namesrv,
    producer,
    direct: {
      producer,
      reader: new RemotingReader(nameServers, masters),
      topics: new RemotingTopics(nameServers, masters),
      groups: new RemotingGroups(masters),
      groupConfigs: new RemotingGroupConfigs(masters),
      brokers: new RemotingBrokers(nameServers, masters),
    },
    close: () => {
      nameServers.close();
      masters.close();
      return producer.close();
    },
  };
}
