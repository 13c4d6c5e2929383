import { setMaxListeners } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Cluster } from '../../broker/cluster.js';
import type { ClusterOptions } from '../../broker/options.js';
import { RmqtxError } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import { allFinished } from '../../util/collections.js';
import { createTopic } from '../topic/topic.js';
import { removeGroup, removeTopic } from './clean-up.js';
import type { WindowName } from './names.js';
import type { DrillPlan } from './plan.js';
import { runWindow, type WindowResult } from './window-run.js';
import { WINDOWS } from './windows.js';

export interface DrillOptions {
  /** How the children reach the cluster. */
  readonly connection: ClusterOptions;
  /** A window that lasts longer fails. By default twice the plan's estimate, and a minute. */
  readonly timeoutMs?: number;
  readonly onResult?: (result: WindowResult) => void;
  /** Called for each topic or group that couldn't be removed. */
  readonly onLeftover: (error: RmqtxError) => void;
  readonly signal?: AbortSignal;
}

/** Runs the plan's windows at once, and removes their topics and ledgers however it ends. */
export async function drill(
  cluster: Cluster,
  plan: DrillPlan,
  options: DrillOptions,
): Promise<WindowResult[]> {
  const { connection, timeoutMs = 2 * plan.estimateMs + 60_000, signal } = options;
  const folder = await mkdtemp(join(tmpdir(), `${plan.prefix}-`));
  const setup = { cluster, connection, schedule: plan.schedule, folder };
  const over = new AbortController();
  const stop = signal === undefined ? over.signal : AbortSignal.any([signal, over.signal]);
  // Every window listens for the stop.
  setMaxListeners(0, stop);
  const topics: string[] = [];
  try {
    // A topic each, since behind a proxy all the checkers of a topic share its checks.
    for (const name of plan.windows) {
      if (stop.aborted) break;
      const topic = `${plan.prefix}-${name}`;
      await createTopic(cluster, topic, { queues: 1, signal }).catch(async (error: unknown) => {
        // Some masters may have it. If removal fails too, it is for the reason already in hand.
        await removeTopic(cluster, topic);
        throw error;
      });
      topics.push(topic);
      // A proxy that can't be reached is no finding about the windows.
      await cluster.producer.queues(topic);
    }
    assertRunning(signal);
    void systemClock.sleep(timeoutMs, stop).then(() => over.abort());
    return await allFinished(
      plan.windows.map(async (name, index) => {
        const result = await runWindow(setup, name, topics[index] as string, stop).catch((error: unknown) => {
          over.abort(error);
          throw error;
        });
        assertRunning(signal);
        // The other windows fail only because they were cut short.
        if (over.signal.reason instanceof RmqtxError) throw over.signal.reason;
        options.onResult?.(result);
        return result;
      }),
    );
  } finally {
    over.abort();
    await rm(folder, { recursive: true, force: true });
    const removals = topics.flatMap((topic, index) => {
      const { consumes } = WINDOWS[plan.windows[index] as WindowName];
      return [removeTopic(cluster, topic), ...(consumes ? [removeGroup(cluster, topic)] : [])];
    });
    for (const leftover of await Promise.all(removals)) if (leftover) options.onLeftover(leftover);
  }
}

function assertRunning(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new RmqtxError('ABORTED', 'the drill was stopped', { hint: 'run it again' });
}
