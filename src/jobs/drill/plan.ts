import { randomBytes } from 'node:crypto';
import { type Cluster, needDirect } from '../../broker/cluster.js';
import {
  type CheckSchedule,
  checkSchedules,
  DEFAULT_SCHEDULE,
  slowestOf,
} from '../../inspect/check-schedule.js';
import { CLAIM_MS } from '../../model/state.js';
import type { WindowName } from './names.js';
import { type FailureWindow, WINDOWS } from './windows.js';

export interface DrillPlan {
  /** Starts the name of every topic that the drill makes. */
  readonly prefix: string;
  readonly windows: readonly WindowName[];
  /** The slowest broker's. */
  readonly schedule: CheckSchedule;
  /** A broker wouldn't tell its schedule, so RocketMQ's defaults stand in. */
  readonly assumed: boolean;
  /** How long the slowest window lasts if each check comes as late as it can. */
  readonly estimateMs: number;
}

/** Starting processes, and reading the result back. */
const OVERHEAD_MS = 4000;
/** A proxy in cluster mode tells the brokers about a new checker only this often. */
const PROXY_HEARTBEAT_MS = 20_000;
/** Until a message that a gRPC consumer didn't acknowledge comes again. */
const REDELIVERY_MS = 40_000;

function estimateMs(
  { checks, claims = 0, consumes }: FailureWindow,
  { transactionTimeoutMs, checkIntervalMs }: CheckSchedule,
  proxied: boolean,
): number {
  if (consumes) return OVERHEAD_MS + (proxied ? REDELIVERY_MS : 0);
  const firstChanceMs = Math.max(claims * CLAIM_MS, checks > 0 ? transactionTimeoutMs : 0);
  return OVERHEAD_MS + firstChanceMs + checks * (checkIntervalMs + (proxied ? PROXY_HEARTBEAT_MS : 0));
}

/** Reads the brokers' check intervals. It changes nothing. */
export async function planDrill(cluster: Cluster, wanted: readonly WindowName[]): Promise<DrillPlan> {
  const direct = needDirect(cluster, "making and reading the drill's topics");
  const brokers = (await direct.brokers.list()).map(({ name }) => name);
  const told = await checkSchedules(direct, brokers);
  const schedule = slowestOf(brokers.map((broker) => told.get(broker) ?? DEFAULT_SCHEDULE));
  const windows = [...new Set(wanted)];
  const proxied = cluster.transport === 'grpc';
  return {
    prefix: `rmqtx-drill-${randomBytes(4).toString('hex')}`,
    windows,
    schedule,
    assumed: told.size < Math.max(1, brokers.length),
    estimateMs: Math.max(...windows.map((name) => estimateMs(WINDOWS[name], schedule, proxied))),
  };
}
