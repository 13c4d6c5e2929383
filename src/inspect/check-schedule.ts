import type { BrokerSettings } from '../broker/brokers.js';
import type { Direct } from '../broker/cluster.js';

export type CheckSchedule = Pick<BrokerSettings, 'transactionTimeoutMs' | 'checkIntervalMs' | 'checkMax'>;

export const DEFAULT_SCHEDULE: CheckSchedule = {
  transactionTimeoutMs: 6000,
  checkIntervalMs: 30_000,
  checkMax: 15,
};

/** When and how often each broker checks. One that won't tell is left out: assume RocketMQ's defaults. */
export async function checkSchedules(
  direct: Direct | undefined,
  brokers: readonly string[],
): Promise<Map<string, BrokerSettings>> {
  const schedules = new Map<string, BrokerSettings>();
  await Promise.allSettled(
    brokers.map(async (broker) => direct && schedules.set(broker, await direct.brokers.settings(broker))),
  );
  return schedules;
}

export function slowestOf(schedules: Iterable<CheckSchedule>): CheckSchedule {
  return [...schedules].sort((a, b) => b.checkIntervalMs - a.checkIntervalMs)[0] ?? DEFAULT_SCHEDULE;
}

/** How long a half lasts if none of its checks is answered. */
export function discardAfterMs({ transactionTimeoutMs, checkIntervalMs, checkMax }: CheckSchedule): number {
  return transactionTimeoutMs + checkMax * checkIntervalMs;
}
