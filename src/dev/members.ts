import { join } from 'node:path';
import type { LocalClusterOptions, Replicas, Settings } from './options.js';
import { HOST, type Ports } from './ports.js';

/** One broker process. Replicas share a `brokerName`. */
export interface Member {
  /** Names its settings, store and log. */
  readonly name: string;
  readonly brokerName: string;
  /** Its place among the cluster's ports. */
  readonly slot: number;
  readonly settings: Settings;
}

/** The broker that `replicas` applies to. */
export const FIRST_BROKER = 'broker-a';
export const DEFAULT_CLUSTER = 'DefaultCluster';

function pair(brokerRole: string, both: Settings): Settings[] {
  return [
    { ...both, brokerId: 0, brokerRole },
    { ...both, brokerId: 1, brokerRole: 'SLAVE' },
  ];
}

const REPLICAS: Readonly<Record<Replicas, (ports: Ports) => Settings[]>> = {
  async: () => pair('ASYNC_MASTER', {}),
  sync: () => pair('SYNC_MASTER', { totalReplicas: 2, inSyncReplicas: 2 }),
  'acting-master': () =>
    pair('ASYNC_MASTER', {
      enableSlaveActingMaster: true,
      enableRemoteEscape: true,
      slaveReadEnable: true,
      totalReplicas: 2,
      skipPreOnline: true,
    }),
  controller: (ports) => {
    const controllerAddr = `${HOST}:${ports.controller}`;
    return [0, 1].map(() => ({ enableControllerMode: true, controllerAddr, allAckInSyncStateSet: true }));
  },
  dledger: (ports) => {
    const slots = [0, 1, 2];
    // DLedger takes the place of the usual replication, and so its port.
    const dLegerPeers = slots.map((slot) => `n${slot}-${HOST}:${ports.broker(slot).replication}`).join(';');
    const group = { enableDLegerCommitLog: true, dLegerGroup: FIRST_BROKER, dLegerPeers };
    return slots.map((slot) => ({ ...group, dLegerSelfId: `n${slot}` }));
  },
};

/** The first broker's replicas, then the other masters. */
export function membersOf(ports: Ports, options: LocalClusterOptions): Member[] {
  const { masters = 1, replicas, clusterNames = [] } = options;
  return Array.from({ length: masters }, (_, index) => {
    const brokerName = `broker-${String.fromCharCode('a'.charCodeAt(0) + index)}`;
    const brokerClusterName = clusterNames[index] ?? DEFAULT_CLUSTER;
    return (index === 0 && replicas ? REPLICAS[replicas](ports) : [{}]).map((settings, replica) => ({
      name: replica === 0 ? brokerName : `${brokerName}-${replica}`,
      brokerName,
      settings: { brokerClusterName, ...settings },
    }));
  })
    .flat()
    .map((member, slot) => ({ ...member, slot }));
}

/** What the name server must do for that kind of replicas. The controller runs inside it. */
export function nameServerSettings(home: string, ports: Ports, replicas: Replicas | undefined): Settings {
  if (replicas === 'acting-master') return { supportActingMaster: true };
  if (replicas !== 'controller') return {};
  return {
    enableControllerInNamesrv: true,
    controllerDLegerGroup: 'controller',
    controllerDLegerPeers: `n0-${HOST}:${ports.controller}`,
    controllerDLegerSelfId: 'n0',
    controllerStorePath: join(home, 'stores', 'controller'),
    mappedFileSize: 2 ** 24,
    notifyBrokerRoleChanged: true,
  };
}
