import { expect } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { scanQueue } from '../../src/broker/scan.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { until, workspace } from './cli.js';

/** One `send` that is fed 50 events a second while a test disturbs its cluster. The topic must exist. */
export async function startSteadySender(scope, namesrv: string, topic: string) {
  const cli = workspace(scope, { env: { RMQTX_NAMESRV: namesrv } });
  const ledger = await openLedger(cli.path('rmqtx.db'), true);
  const cluster = await openCluster({ namesrv: [namesrv] });
  const sender = cli.start(['send', topic, '--file', '-', '--json']);
  // A failover may undo a commit and leave its half, which only a check delivers.
  cli.start(['check-daemon']);
  const fed: string[] = [];
  const feeding = setInterval(() => {
    const keys = Array.from({ length: 5 }, (_, index) => `order-${fed.length + index}`);
    fed.push(...keys);
    sender.stdin.write(keys.map((key) => `{"key":"${key}"}\n`).join(''));
  }, 100);
  scope.onTestFinished(async () => {
    clearInterval(feeding);
    await Promise.all([ledger.db.close(), cluster.close()]);
  });
  const exited = sender.exit.then(({ code, stdout, stderr }) => {
    throw new Error(`send exited with ${code}:\n${stdout}\n${stderr}`);
  });
  exited.catch(() => {});
  const count = async (rows: string) => (await ledger.db.rows(`SELECT COUNT(*) FROM ${rows}`))[0][0];
  const whileRunning = (probe) => Promise.race([until(probe), exited]);

  const onTopic = async () => {
    const { reader } = cluster.direct;
    const keys = [];
    for (const queue of await reader.queues(topic)) {
      const { min, max } = await reader.range(queue);
      for await (const page of scanQueue(reader, queue, min, max))
        keys.push(...page.map((each) => each.keys));
    }
    return keys.sort();
  };

  return {
    cluster,
    /** Resolves once more events are settled than have been fed so far. */
    catchUp() {
      const goal = fed.length;
      return whileRunning(async () => (await count('rmqtx_events WHERE state IN (4, 5)')) > goal);
    },
    /** Resolves once some attempt has failed. */
    disturbed: () => whileRunning(async () => (await count('rmqtx_attempts')) > 0),
    /** Ends the input, and asserts that every event was committed and is on the topic once. */
    async finish() {
      clearInterval(feeding);
      sender.stdin.end();
      const { code, json, stderr } = await sender.exit;
      expect([code, json.committed, json.failed], stderr).toEqual([0, fed.length, 0]);
      await until(async () => (await onTopic()).length >= fed.length).catch(async () => {
        throw new Error(
          `events are missing:\n${(await cli.run(['reconcile', '--json'])).stdout.slice(0, 3000)}`,
        );
      });
      expect(await onTopic()).toEqual(fed.sort());
    },
  };
}
