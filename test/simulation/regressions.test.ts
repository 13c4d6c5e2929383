import { expect, test } from 'vitest';
import { HalfFates } from '../../src/jobs/reconcile/ledger/half-fates.js';
import { HALF } from './broker.js';
import { Case } from './ledger-auditor.js';
import type { Layout } from './run.js';
import { CLAIM_OVER_MS, INSTANTS, type Script, scripted } from './scripted.js';

// Windows that random seeds reach too rarely. A seed's meaning shifts with the code, so these are scripted.

/** Op records are written before this schedule's first check, so an ended half is never asked about. */
const BEHIND = {
  skewsMs: [-600_000],
  schedule: { transactionTimeoutMs: 6000, checkIntervalMs: 1000, checkMax: 15 },
};

test('a loss is found after a slower reconcile has saved an earlier position', async () => {
  for (const atMs of INSTANTS) {
    await scripted(async ({ world, events, commit, verdicts, pausedReconcile, loseTail }) => {
      await commit(events[0]);
      const slow = pausedReconcile(atMs, 2000);
      await world.sleep(500);
      const fromMs = world.nowMs;
      await commit(events[1]);
      await verdicts();
      await slow;
      await loseTail(fromMs);
      await world.sleep(CLAIM_OVER_MS);
      expect(await verdicts()).toEqual(['k1 lost']);
    });
  }
});

test('a loss is found after a reconcile slept through it, and the offsets were used again', async () => {
  for (const atMs of INSTANTS) {
    for (const readBefore of [false, true]) {
      await scripted(async ({ world, events, commit, verdicts, pausedReconcile, loseTail }) => {
        await commit(events[0]);
        if (readBefore) await verdicts();
        await commit(events[1]);
        const asleep = pausedReconcile(atMs, 3000);
        await world.sleep(500);
        await loseTail(0);
        await commit(events[2], events[3]);
        await asleep;
        await world.sleep(CLAIM_OVER_MS);
        expect(await verdicts()).toEqual(['k0 lost', 'k1 lost']);
      });
    }
  }
});

test('a second loss is found after a reconcile that had started afresh failed to read', async () => {
  for (const atMs of INSTANTS) {
    await scripted(async ({ world, broker, events, commit, verdicts, pausedReconcile, loseTail }) => {
      await commit(events[0]);
      await verdicts();
      const fromMs = world.nowMs;
      await commit(events[1]);
      await verdicts();
      await loseTail(fromMs);
      const slow = pausedReconcile(atMs, 2000);
      await world.sleep(500);
      await verdicts();
      broker.crash(3000, 0);
      await slow;
      await world.sleep(3000);
      await commit(events[2]);
      await world.sleep(CLAIM_OVER_MS);
      expect(await verdicts()).toEqual(['k0 lost', 'k1 lost']);
    });
  }
});

test('a reconcile does not trust what another read before a loss and saved after it', async () => {
  const codes = new Set();
  for (const atMs of INSTANTS) {
    await scripted(async ({ world, store, commands, events, commit, pausedReconcile, loseTail }) => {
      await commit(events[0]);
      void pausedReconcile(atMs, 15_000);
      await world.sleep(500);
      await loseTail(0);
      await world.sleep(CLAIM_OVER_MS);
      const second = commands.reconcile({});
      const process = [...commands.running].at(-1);
      store.onCommit = () => store.writer === process && process?.pause(5000);
      const result = await second;
      expect(result?.report.clean).not.toBe(true);
      for (const { code } of result?.report.gaps ?? []) codes.add(code);
    });
  }
  expect(codes).toContain('BROKER_ERROR');
});

test('a reconcile is not clean after another has dropped the sightings of a phantom', async () => {
  let refused = 0;
  for (const atMs of INSTANTS) {
    await scripted(async ({ world, store, broker, commands, events, verdicts, pausedReconcile }) => {
      await commands.send([events[0]], { word: 'rollback' });
      broker.publish(broker.queue(HALF)[0]);
      await world.sleep(10);
      expect(await verdicts()).toEqual(['k0 phantom']);
      const first = pausedReconcile(atMs, 2000);
      await world.sleep(500);
      void commands.reconcile({ full: true });
      const second = [...commands.running].at(-1);
      store.onCommit = () => second?.exit('killed');
      const result = await first;
      expect(result?.report.clean).not.toBe(true);
      if (result === undefined) refused++;
    });
  }
  expect(refused).toBeGreaterThan(0);
});

test('a half is pending while its re-appended copy cannot be read yet', async () => {
  await scripted(async ({ world, broker, commands, events, verdicts }) => {
    broker.lagMs = 800;
    await commands.send([events[0]], { word: 'unknown:commit' });
    await world.sleep(3000);
    for (let round = 0; round < 5; round++) expect(await verdicts()).toEqual(['k0 pending']);
  });
});

test('a copy that is slow to become readable is not committed again', async () => {
  await scripted(async ({ world, broker, commands, events, commit }) => {
    await commands.send([events[0]], { word: 'unknown:commit' });
    broker.lagMs = 4000;
    broker.end(broker.queue(HALF)[0], 'commit');
    await commit(events[0]);
    await world.sleep(CLAIM_OVER_MS);
    expect([events[0].everPublished, events[0].row?.state]).toEqual([1, 'seen']);
  });
});

test('halves that were never read are not taken to be gone', () => {
  const queue = { topic: 'Orders', broker: 'broker-a', queueId: 0 };
  expect([queue, undefined].map((queue) => new HalfFates().of({ attempt: 1, queue }))).toEqual([
    'unknown',
    'unknown',
  ]);
});

test('a copy that expired is neither lost nor sent again when the broker clock is behind', async () => {
  await scripted(async ({ world, broker, commands, events, commit, verdicts, daemonFor }) => {
    await commands.send([events[0]], { word: 'unknown:commit' });
    broker.end(broker.queue(HALF)[0], 'commit');
    await commit(events[1]);
    await world.sleep(CLAIM_OVER_MS);
    broker.expire();
    await daemonFor(20_000);
    expect(events[0].everPublished).toBe(1);
    expect(await verdicts()).toEqual(['k0 expired', 'k1 expired']);
  }, BEHIND);
});

test('--since shows a phantom when the broker clock is behind', async () => {
  await scripted(async ({ world, broker, commands, events, verdicts }) => {
    await commands.send([events[0]], { word: 'rollback' });
    broker.publish(broker.queue(HALF)[0]);
    await world.sleep(10);
    expect(await verdicts({ withinMs: 60_000 })).toEqual(['k0 phantom']);
  }, BEHIND);
});

test('--since shows the older phantom of a key that it covers for its late delivery', async () => {
  await scripted(async ({ world, broker, commands, events, verdicts, daemonFor }) => {
    await commands.send([events[0]], { word: 'unknown:commit' });
    const [half] = broker.queue(HALF);
    const messageId = `${half.messageId.slice(0, -4)}0000`;
    broker.publish({ ...half, messageId, properties: { forged: 'yes' } });
    await world.sleep(5000);
    await daemonFor(2000);
    expect(await verdicts({ withinMs: 3000 })).toEqual(['k0 phantom']);
  });
});

test.each(['proxy', 'reading-denied'] as const)(
  'with no scan (%s), resolve and a rerun leave a commit to its check',
  async (access) => {
    await scripted(
      async ({ world, commands, events, commit, daemonFor }) => {
        await commands.send([events[0]], { word: 'unknown' });
        await commands.resolve(events[0], 'commit');
        await commands.send([events[1]], { word: 'unknown:commit' });
        await commit(events[1]);
        expect(world.nowMs).toBeLessThan(2000);
        await daemonFor(30_000);
        expect(events.map(({ everPublished }) => everPublished)).toEqual([1, 1, 0, 0]);
      },
      // A pass that comes before the op record is written asks again, and with no scan that duplicates.
      { access, schedule: { transactionTimeoutMs: 1000, checkIntervalMs: 5000, checkMax: 15 } },
    );
  },
);

const PROXIED: Partial<Layout> = {
  access: 'proxy',
  skewsMs: [0, 0],
  schedule: { transactionTimeoutMs: 6000, checkIntervalMs: 30_000, checkMax: 15 },
};

/** Commits that wait for a check, on both brokers of a proxy. */
function behindProxy(script: Script) {
  const events = Array.from({ length: 8 }, (_, index) => new Case('Orders', `k${index}`, false));
  return scripted(script, { ...PROXIED, events });
}

test('a half that a proxy put on a broker that has since left the route is not lost', async () => {
  await behindProxy(async ({ world, broker, commands, events, verdicts }) => {
    await commands.send(events, { word: 'unknown:commit' });
    expect(broker.queue(HALF)).not.toEqual([]);
    broker.crash(60_000, Number.POSITIVE_INFINITY);
    broker.inRoute = false;
    await world.sleep(3000);
    expect(await verdicts()).toEqual(events.map(({ key }) => `${key} unverified`));
  });
});

test('the halves of a broker that joins the route during a reconcile are read', async () => {
  for (const atMs of INSTANTS) {
    await behindProxy(async ({ world, broker, commands, events, verdicts }) => {
      broker.inRoute = false;
      await commands.send(events, { word: 'unknown:commit' });
      expect(broker.queue(HALF)).not.toEqual([]);
      await world.sleep(3000);
      world.after(atMs / 4, () => {
        broker.inRoute = true;
      });
      expect(await verdicts()).toEqual(events.map(({ key }) => `${key} pending`));
    });
  }
});
