import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { JAVA } from '../../dist/dev/tools.js';
import { cpuMsOf, measure } from './measure.js';
import { createTopic, endsOf, expectAdded, latencyOf } from './topics.js';

const BIN = fileURLToPath(new URL('../../bin/rmqtx.js', import.meta.url));

/** Gives `work` a folder, topics and ways to run measured processes, and clears all of it away afterwards. */
export async function withTrial(stage, { scale, signal }, work) {
  const dir = mkdtempSync(join(tmpdir(), 'rmqtx-bench-'));
  const cleanups = [() => rmSync(dir, { recursive: true, force: true })];
  const { namesrv, endpoints, cluster, classpath, broker } = stage;
  const env = { PATH: process.env.PATH, HOME: dir, RMQTX_NAMESRV: namesrv };

  const trial = {
    dir,
    namesrv,
    endpoints,
    /** The reader and admin ports. */
    cluster,
    scaled: (count) => Math.max(1, Math.round(count * scale)),
    onEnd: (cleanup) => cleanups.unshift(cleanup),

    topicName() {
      const topic = `Bench-${randomBytes(5).toString('hex')}`;
      trial.onEnd(() => cluster.direct.topics.delete(topic));
      return topic;
    },
    async newTopic() {
      const topic = trial.topicName();
      await createTopic(cluster, topic);
      return topic;
    },

    async run(command, args) {
      const beforeMs = cpuMsOf(broker?.pid);
      const measured = await measure(command, args.map(String), { cwd: dir, env, signal });
      return { ...measured, brokerCpuMs: cpuMsOf(broker?.pid) - beforeMs };
    },
    node: (args) => trial.run(process.execPath, args),
    rmqtx: (args) => trial.node([BIN, ...args]),
    java(main, args, properties = {}) {
      const folders = { 'user.home': dir, 'java.io.tmpdir': dir, 'rocketmq.home.dir': dir };
      // A Java client with no name server asks a public host for one.
      const all = { ...folders, 'rocketmq.namesrv.addr': namesrv, ...properties };
      const flags = Object.entries(all).map(([name, value]) => `-D${name}=${value}`);
      return trial.run(JAVA.command, [...flags, '-cp', classpath, main, ...args]);
    },

    /** Runs `send`, whose result counts only if the topic gains as many messages as its `commits` says. */
    async delivering(topic, send) {
      const before = await endsOf(cluster, topic);
      const result = await send();
      const stretches = await expectAdded(cluster, before, result.commits, result.mayDrop);
      return { ...result, ...(await latencyOf(cluster, stretches)) };
    },
  };

  try {
    return await work(trial);
  } finally {
    for (const cleanup of cleanups) await Promise.allSettled([cleanup()]);
  }
}
