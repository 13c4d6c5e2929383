import { expect, test } from 'vitest';
import { HALF } from './broker.js';
import { CLAIM_OVER_MS, INSTANTS, type Script, scripted } from './scripted.js';

// One script for each guard against a replicated broker or a paused process. Without its guard, it fails.

/** Op records are written before the first check, so an ended half is never asked about. */
const schedule = { transactionTimeoutMs: 6000, checkIntervalMs: 1000, checkMax: 60 };

test.for([
  ['a sender', 'stopped', 'commit'],
  ['a sender', 'suspended', 'commit'],
  ['a daemon', 'stopped', 'unknown:commit'],
  ['a daemon', 'suspended', 'unknown:commit'],
] as const)('%s that is %s before it writes a commit drops it on waking', async ([, how, word]) => {
  await scripted(async ({ world, site, commands, events, daemonFor }) => {
    site.beforeEnd = (process) => {
      site.beforeEnd = undefined;
      process.pause(22_000, how === 'suspended');
    };
    await Promise.all([daemonFor(40_000), daemonFor(40_000), commands.send([events[0]], { word })]);
    expect([events[0].everPublished, world.reached.get('stale end')]).toEqual([1, 1]);
  });
});

test.for(['slave', 'disk'] as const)('a commit that waits for a stalled %s is not lost', async (waitsFor) => {
  await scripted(
    async ({ world, broker, commands, events, verdicts }) => {
      await commands.send([events[0]], { word: 'unknown:commit' });
      broker.stall(60_000);
      broker.end(broker.queue(HALF)[0], 'commit');
      await world.sleep(CLAIM_OVER_MS);
      expect(await verdicts()).toEqual(['k0 unverified']);
      await commands.repair({ confirmed: true });
      await world.sleep(60_000);
      expect([await verdicts(), events[0].everPublished]).toEqual([[], 1]);
    },
    { waitsFor, schedule },
  );
});

test('where a broker does not tell what it hides, a new half that is stored shows when to look again', async () => {
  for (const atMs of INSTANTS) {
    await scripted(
      async ({ world, broker, commands, events, commit }) => {
        await commands.send([events[0]], { word: 'unknown:commit' });
        broker.stall(1000);
        broker.end(broker.queue(HALF)[0], 'commit');
        const rerun = commit(events[0]);
        const process = [...commands.running].at(-1);
        world.after(atMs, () => process?.pause(2000));
        await rerun;
        expect(events[0].everPublished).toBe(1);
      },
      { waitsFor: 'quorum', schedule },
    );
  }
});

test('a half that is stored without a replica is not committed, and its key is sent again', async () => {
  await scripted(async ({ world, broker, events, commit }) => {
    broker.aloneUntilMs = 25_000;
    world.after(24_000, () => expect(events[0].everPublished).toBe(0));
    await commit(events[0]);
    expect([events[0].everPublished, events[0].attempts.size > 1]).toEqual([1, true]);
  });
});

test('a former master, whose log has stopped growing, proves no absence', async () => {
  const script: Script = async ({ world, broker, commands, events, daemonFor }) => {
    const daemon = daemonFor(30_000);
    // The daemon reads the topic for this one, and keeps that connection.
    await commands.send([events[0]], { word: 'unknown:commit' });
    await world.sleep(10_000);
    broker.failOver(300, 0, true);
    await world.sleep(400);
    await commands.send([events[1]], { word: 'unknown:commit' });
    broker.publish(broker.queue(HALF).at(-1));
    await daemon;
    expect(events.map(({ everPublished }) => everPublished)).toEqual([1, 1, 0, 0]);
  };
  // How long the old connection lasts is left to chance.
  for (let seed = 1; seed <= 10; seed++) await scripted(script, { waitsFor: 'slave', schedule }, seed);
});

test('a look that sleeps through a truncation finds the copy at an offset that it had passed', async () => {
  for (const atMs of INSTANTS) {
    await scripted(
      async ({ world, broker, commands, events, commit }) => {
        await commands.send([events[0]], { word: 'unknown:commit' });
        await world.sleep(100);
        const fromMs = world.nowMs;
        await commit(events[1], events[2]);
        const rerun = commit(events[0]);
        const process = [...commands.running].at(-1);
        world.after(atMs, () => process?.pause(2000));
        await world.sleep(500);
        broker.failOver(300, world.nowMs - fromMs, false);
        await world.sleep(400);
        // As if a commit that was on its way had reached the new master.
        if (events[0].row?.claimMs === 0) broker.publish(broker.queue(HALF)[0]);
        await commit(events[3]);
        await rerun;
        expect(events[0].trueCopies().length).toBeLessThan(2);
      },
      { waitsFor: 'slave', indexed: false, schedule },
    );
  }
});
