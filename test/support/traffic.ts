import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { until, workspace } from './cli.js';
import { startDaemon } from './daemon.js';
import { withTopics } from './replicas.js';

const SCRIPT = ['commit', 'commit', 'rollback', 'commit', 'unknown:commit', 'commit', 'unknown:rollback'];
const FEED_MS = 500;
/** The feeds wait for a machine that falls behind, or it would never catch up. */
const MAX_AHEAD = 100;
const REPAIR_MS = 2000;

/** Options for a cluster that has the topics for traffic under each of these names, and outlasts any fault here. */
export function trafficCluster(names: string[], brokerSettings = {}) {
  return {
    ...withTopics(names.flatMap((name) => [name, `${name}-service`])),
    brokerSettings: {
      // Passes must be further apart than an answer takes, or each answer ends a stale copy.
      transactionCheckInterval: 4000,
      transactionCheckMax: 600,
      // Each look at a topic makes the broker walk this wheel, which with so many lookers takes a core.
      timerWheelEnable: false,
      ...brokerSettings,
    },
  };
}

function repeats(keys: string[]): string[] {
  return keys.toSorted().filter((key, index, sorted) => key === sorted[index - 1]);
}

/**
 * Two senders, two daemons, two consumers with --sql and a repair every two seconds, all on one ledger and topic.
 * Beside them, a stand-in answers for a dead service that left two halves of each order. Resolves once all work.
 */
export async function startTraffic(scope, { namesrv }, topic: string) {
  const cli = workspace(scope, { env: { RMQTX_NAMESRV: namesrv } });
  const cluster = await openCluster({ namesrv: [namesrv] });
  const { reader } = cluster.direct;
  const { db } = await openLedger(cli.path('rmqtx.db'), true);
  const stopped = new AbortController();
  const loops: Promise<void>[] = [];
  const stopLoops = async () => {
    stopped.abort();
    await Promise.all(loops);
  };
  scope.onTestFinished(async () => {
    await stopLoops();
    await Promise.all([cluster.close(), db.close()]);
  });
  const every = (ms, work) => {
    const loop = async () => {
      while (!stopped.signal.aborted) await work().then(() => sleep(ms));
    };
    loops.push(loop());
  };
  for (const table of ['t_order', 't_effect', 't_service']) await db.run(`CREATE TABLE ${table} (id TEXT)`);
  const rows = async (table) => (await db.rows(`SELECT id FROM ${table}`)).flat().sort();

  const service = `${topic}-service`;
  const insertInto = (table) => ['--json', '--sql', `insert into ${table} values (:key)`];
  const standIn = await startDaemon(cli, [
    ...['--topic', service, '--group', service, '--db', 'rmqtx.db', '--min-age', '0s'],
    ...['--check-sql', 'select id from t_service where id = :key'],
  ]);
  const daemons = await Promise.all([1, 2].map(() => startDaemon(cli)));
  const senders = [1, 2].map(() => cli.start(['send', topic, '--file', '-', ...insertInto('t_order')]));
  const consumers = [1, 2].map(() =>
    cli.start(['consume', topic, '--group', topic, ...insertInto('t_effect')]),
  );
  const services = [...consumers, ...[standIn, ...daemons].map(({ process }) => process)];
  const exits = [];
  for (const { exit } of [...senders, ...services]) {
    void exit.then(({ code, stderr }) => exits.push({ code, stderr: stderr.slice(-1500) }));
  }

  /** Worked out from the input alone, so that it owes nothing to the ledger. */
  const committed: string[] = [];
  let fed = 0;
  every(FEED_MS, async () => {
    if (committed.length - (await rows('t_order')).length > MAX_AHEAD) return;
    for (const { stdin } of senders) {
      for (const decision of SCRIPT) {
        const key = `order-${++fed}`;
        if (decision.endsWith('commit')) committed.push(key);
        stdin.write(`${JSON.stringify({ key, decision })}\n`);
      }
    }
  });

  const owed = new Set<string>();
  every(2 * FEED_MS, async () => {
    if (owed.size - standIn.entries({ answer: 'commit' }).length > MAX_AHEAD / 5) return;
    const event = { topic: service, key: `service-${fed}-${owed.size}`, body: Buffer.from('x') };
    await db.run('INSERT INTO t_service SELECT ? EXCEPT SELECT id FROM t_service', [event.key]);
    const queues = await cluster.producer.queues(service).catch(() => []);
    for (const queue of queues.length > 0 ? [queues[0], queues.at(-1)] : []) {
      const half = { event, messageId: randomUUID(), group: service, queue };
      const { kind } = await new Promise((resolve) => cluster.producer.sendHalf(half, resolve));
      if (kind === 'stored') owed.add(event.key);
    }
  });

  const reconcile = (...args) => cli.run(['reconcile', topic, '--json', ...args]);
  /** What each repair found that no fault of a broker's could excuse. */
  const accusations = [];
  let repairs = 0;
  let repairing = Promise.resolve(true);
  every(REPAIR_MS, async () => {
    repairing = repairing.then(async (on) => {
      if (!on) return on;
      const findings = (await reconcile('--repair')).json?.findings;
      repairs += Number(findings !== undefined);
      accusations.push(
        ...(findings ?? []).filter(({ verdict }) => ['phantom', 'duplicate', 'mismatch'].includes(verdict)),
      );
      return on;
    });
    await repairing;
  });

  /** The keys on each queue, kept when a queue goes away. */
  const onQueues = new Map<string, { topic: string; keys: string[] }>();
  const readTopics = () =>
    until(async () => {
      for (const queue of [...(await reader.queues(topic)), ...(await reader.queues(service))]) {
        const keys = [];
        for (const { max } = await reader.range(queue); keys.length < max; ) {
          const { messages } = await reader.pull(queue, keys.length, 32);
          if (messages.length === 0) return false;
          keys.push(...messages.map((message) => message.keys));
        }
        onQueues.set(JSON.stringify(queue), { topic: queue.topic, keys });
      }
      return true;
    });
  const keysOn = (name) => [...onQueues.values()].flatMap((each) => (each.topic === name ? each.keys : []));

  /** Fails at once, with its last words, if a command exits. */
  async function eventually(probe) {
    await until(async () => exits.length > 0 || probe()).catch(({ cause }) => {
      const logs = [...senders, ...services].map(({ stderr }) => stderr.slice(-1000));
      throw new Error(`still not true: ${probe}\n\n${logs.join('\n')}`, { cause });
    });
    expect(exits).toEqual([]);
  }
  const sizeOf = async (name, matches) => {
    const ranges = await Promise.all(
      (await reader.queues(name)).filter(matches).map((queue) => reader.range(queue)),
    );
    return ranges.reduce((sum, { max }) => sum + max, 0);
  };
  async function grows(measure, by) {
    let before: number | undefined;
    await eventually(async () => {
      const now = await measure();
      before ??= now;
      return now >= before + by;
    });
  }
  const pendingOn = async (name) => {
    const halves = [];
    for (const broker of new Set((await reader.queues(name)).map((queue) => queue.broker))) {
      for await (const record of reader.pendingHalves(broker, name)) halves.push(record);
    }
    return halves;
  };

  const traffic = {
    cli,
    cluster,
    topic,
    service,
    daemons,
    standIn,
    reconcile,
    readTopics,
    eventually,

    /** Resolves once more has been committed on that broker, applied, and looked at by a whole repair. */
    async flows(broker = 'broker-a') {
      await grows(() => sizeOf(topic, (queue) => queue.broker === broker), 10);
      await Promise.all([grows(async () => (await rows('t_effect')).length, 10), grows(() => repairs, 1)]);
    },

    /** Resolves once those queues get nothing more, and all that they hold has been applied. */
    async emptied(matches) {
      const sizes = async () => (await sizeOf(topic, matches)) + (await sizeOf(service, matches));
      await eventually(async () => {
        const before = await sizes();
        await grows(() => repairs, 2);
        const halves = [...(await pendingOn(topic)), ...(await pendingOn(service))];
        const bound = halves.filter(({ broker, half }) => matches({ broker, queueId: half.boundQueueId }));
        return bound.length === 0 && before === (await sizes());
      });
      await readTopics();
      const held = keysOn(topic);
      await eventually(async () => {
        const effects = new Set(await rows('t_effect'));
        return held.every((key) => effects.has(key));
      });
    },

    /** Resolves once the senders have committed this many more events. */
    sent: (count) => grows(async () => (await rows('t_order')).length, count),

    async stopRepairs() {
      repairing = repairing.then(() => false);
      await repairing;
    },

    /**
     * Ends the input, and counts. Resolves with the keys that the broker lost, which reconcile named and a last
     * repair sent again. With `everyOrder`, the stand-in must have delivered each order whose half was stored.
     */
    async finish({ everyOrder = true } = {}) {
      await stopLoops();
      expect(exits).toEqual([]);
      for (const { stdin } of senders) stdin.end();
      for (const { exit } of senders) {
        const { json, stderr } = await exit;
        expect(json?.failed, stderr.slice(-1500)).toBe(0);
      }
      exits.length = 0;
      const verdicts = async () => {
        await eventually(async () => (await pendingOn(topic)).length === 0);
        return until(async () => {
          const { json, stdout } = await reconcile('--full');
          if (json.complete && !json.counts.pending && !json.counts.unverified) return json.findings;
          throw new Error(stdout.slice(0, 2000));
        });
      };
      const findings = (await verdicts()).filter(({ verdict }) => verdict !== 'expired');
      await readTopics();
      const present = new Set(keysOn(topic));
      const lost = committed.filter((key) => !present.has(key)).sort();
      expect(findings.map(({ key, verdict }) => `${key} ${verdict}`).sort()).toEqual(
        lost.map((key) => `${key} lost`).sort(),
      );
      if (lost.length > 0) await reconcile('--repair', '--yes');

      if (everyOrder) await eventually(async () => (await pendingOn(service)).length === 0);
      await eventually(async () => (await rows('t_effect')).length >= committed.length);
      await readTopics();
      committed.sort();
      expect({ twice: repeats([...keysOn(topic), ...keysOn(service)]), accusations }).toEqual({
        twice: [],
        accusations: [],
      });
      expect(keysOn(topic).sort()).toEqual(committed);
      expect([await rows('t_order'), await rows('t_effect')]).toEqual([committed, committed]);
      if (everyOrder) expect(keysOn(service)).toEqual(expect.arrayContaining([...owed]));

      await Promise.all([standIn, ...daemons].map((daemon) => daemon.ready()));
      expect(exits).toEqual([]);
      const codes = await Promise.all(services.map(async (each) => (await each.kill()).code));
      expect(codes).toEqual(services.map(() => 0));
      return lost;
    },
  };
  await traffic.flows();
  await standIn.logged({ answer: 'commit' });
  return traffic;
}
