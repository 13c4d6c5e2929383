import type { Cluster } from '../cluster.js';
import type { ClusterOptions } from '../options.js';
import { Client } from './client.js';
import type { Members } from './member.js';
import { ProxyProducer } from './producer.js';
import { openReceiver } from './receiver.js';

export async function openGrpc(options: ClusterOptions & { endpoints: string }): Promise<Cluster> {
  const client = new Client(options);
  const members: Members = new Set();
  return {
    transport: 'grpc',
    addresses: [options.endpoints],
    producer: new ProxyProducer(client, members),
    openReceiver: (topic, group) => openReceiver(client, members, topic, group),
    close: async () => {
      await Promise.all([...members].map((member) => member.leave()));
      await client.close();
    },
  };
}
