import { expect } from 'vitest';
import { Case } from './ledger-auditor.js';
import { type Layout, play, type Stage } from './run.js';
import { World } from './world.js';

export const CLAIM_OVER_MS = 11_000;

export type Script = (tools: ReturnType<typeof toolsOf>) => Promise<void>;

/** One broker with one queue, four events, and no fault but those of the script. */
export async function scripted(script: Script, layout: Partial<Layout> = {}, seed = 1) {
  const world = new World(seed, false);
  world.faulty = false;
  const { violation } = await play(
    world,
    {
      schedule: { transactionTimeoutMs: 1000, checkIntervalMs: 1000, checkMax: 15 },
      skewsMs: [0],
      events: ['k0', 'k1', 'k2', 'k3'].map((key) => new Case('Orders', key, false)),
      waitsFor: 'none',
      queuesPerBroker: 1,
      pageSize: 1,
      access: 'full',
      indexed: true,
      ...layout,
    },
    (stage) => script(toolsOf(stage)),
  );
  expect(violation).toBeUndefined();
}

function toolsOf(stage: Stage) {
  const { world, site, commands } = stage;
  const [broker] = site.brokers;
  return {
    ...stage,
    broker,
    events: [...site.auditor.cases.values()],
    commit: (...events: Case[]) => commands.send(events, { word: 'commit' }),
    verdicts: async (options = {}) =>
      (await commands.reconcile(options))?.findings.map(({ key, verdict }) => `${key} ${verdict}`),
    /** Starts a reconcile, and pauses it after a while. */
    pausedReconcile: (afterMs: number, forMs: number, options = {}) => {
      const result = commands.reconcile(options);
      const process = [...commands.running].at(-1);
      world.after(afterMs, () => process?.pause(forMs));
      return result;
    },
    loseTail: async (fromMs: number) => {
      broker.crash(1000, fromMs);
      await world.sleep(1001);
    },
    daemonFor: async (ms: number) => {
      const stop = new AbortController();
      world.after(ms, () => stop.abort());
      await commands.daemon(stop.signal);
    },
  };
}

/** Every instant at which a short reconcile can be interrupted. */
export const INSTANTS = Array.from({ length: 60 }, (_, index) => 1 + index * 2);
