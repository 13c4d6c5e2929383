import { setMaxListeners } from 'node:events';
import type { Auditor } from './auditor.js';
import { Broker, type Schedule } from './broker.js';
import { calm } from './calm.js';
import { Commands } from './commands.js';
import { Store } from './database.js';
import { Case, LedgerAuditor } from './ledger-auditor.js';
import type { Site } from './ports.js';
import { ServiceAuditor } from './service/auditor.js';
import { OrderEvent, TAGS } from './service/orders.js';
import { serviceCalm, serviceStorm } from './service/script.js';
import { storm } from './storm.js';
import { World } from './world.js';

export interface Outcome {
  readonly violation: string | undefined;
  readonly reached: ReadonlyMap<string, number>;
  readonly trace: readonly string[];
}

const LONGEST_RUN_MS = 1_200_000;
const store = new Store();

export interface Layout extends Omit<Site, 'auditor' | 'brokers'> {
  readonly schedule: Schedule;
  readonly waitsFor: Broker['waitsFor'];
  /** How far each broker's clock is ahead of the ledger's. */
  readonly skewsMs: readonly number[];
  readonly events: readonly Case[];
}

export interface Stage {
  readonly world: World;
  readonly site: Site<LedgerAuditor>;
  readonly store: Store;
  readonly commands: Commands;
}

function randomLayout({ random }: World): Layout {
  // Two topics share their keys, since only both together name an event.
  const topics = random.pick([['Orders'], ['Orders'], ['Orders', 'Refunds']]);
  return {
    schedule: {
      transactionTimeoutMs: random.pick([200, 1000, 6000]),
      checkIntervalMs: random.pick([1000, 2000, 4000]),
      checkMax: random.pick([3, 6, 15]),
    },
    skewsMs: Array.from({ length: random.between(1, 2) }, () =>
      random.pick([0, 0, -20_000, 20_000, -600_000, 600_000]),
    ),
    events: Array.from(
      { length: random.pick([3, 6, 12]) },
      (_, index) =>
        new Case(topics[index % topics.length], `k${Math.floor(index / topics.length)}`, random.chance(0.5)),
    ),
    waitsFor: random.pick(['none', 'disk', 'slave', 'slave']),
    queuesPerBroker: random.between(1, 2),
    pageSize: random.pick([1, 2, 32]),
    access: random.chance(0.85) ? 'full' : random.pick(['reading-denied', 'proxy']),
    indexed: random.chance(0.5),
  };
}

/** Runs a script to its end, or to the first broken promise. Runs share a database, so they can't overlap. */
async function run<Kind extends Auditor>(
  auditor: Kind,
  layout: Layout,
  script: (site: Site<Kind>) => Promise<void>,
): Promise<Outcome> {
  const { world } = auditor;
  for (const [index, skewMs] of layout.skewsMs.entries()) {
    auditor.brokers.push(
      new Broker(world, `broker-${'ab'[index]}`, layout.schedule, layout.waitsFor, skewMs, auditor),
    );
  }
  store.reset(world);
  store.onCommit = () => auditor.databaseChanged();

  let finished = false;
  const scripted = script({ ...layout, auditor, brokers: auditor.brokers });
  const finish = () => {
    finished = true;
  };
  scripted.then(finish, finish);
  await world.runUntil(() => finished || auditor.violation !== undefined || world.nowMs > LONGEST_RUN_MS);
  if (finished) await scripted;
  auditor.require(finished, 'rerun is resume', undefined, 'a command never finished');
  return { violation: auditor.violation, reached: world.reached, trace: world.trace };
}

/** A run of the commands that work from a ledger. */
export function play(
  world: World,
  layout: Layout,
  script: (stage: Stage) => Promise<void>,
): Promise<Outcome> {
  const auditor = new LedgerAuditor(world, store.connection);
  for (const event of layout.events) auditor.cases.set(`${event.topic} ${event.key}`, event);
  return run(auditor, layout, (site) =>
    script({ world, site, store, commands: new Commands(world, store, site) }),
  );
}

function simulateLedger(world: World): Promise<Outcome> {
  return play(world, randomLayout(world), async ({ site, commands }) => {
    const over = new AbortController();
    setMaxListeners(0, over.signal);
    await storm(world, site, commands, over.signal);
    world.stopFaults();
    over.abort();
    await calm(world, site, commands);
  });
}

function simulateService(world: World): Promise<Outcome> {
  const keys = Array.from({ length: world.random.between(1, 4) }, (_, index) => `k${index}`);
  const events = keys.flatMap((key) => TAGS.map((tag) => new OrderEvent(key, tag)));
  const usual = randomLayout(world);
  // With few checks, there are discarded halves to resume.
  const schedule = { ...usual.schedule, checkMax: world.random.pick([3, 3, 6, 15]) };
  const layout: Layout = { ...usual, schedule, access: 'full' };
  return run(new ServiceAuditor(world, store.connection, events), layout, async (site) => {
    await serviceCalm(world, site, await serviceStorm(world, site, store));
  });
}

/** One run, which depends on nothing but its seed. Every fourth is beside another producer. */
export function simulate(seed: number, tracing = false): Promise<Outcome> {
  return (seed % 4 === 0 ? simulateService : simulateLedger)(new World(seed, tracing));
}

export interface Campaign {
  readonly failures: string[];
  readonly reached: Set<string>;
}

export async function simulateMany(first: number, count: number): Promise<Campaign> {
  const campaign: Campaign = { failures: [], reached: new Set() };
  for (let seed = first; seed < first + count; seed++) {
    const { violation, reached } = await simulate(seed);
    if (violation !== undefined) campaign.failures.push(`seed ${seed}: ${violation}`);
    for (const what of reached.keys()) campaign.reached.add(what);
    // A run never yields to the event loop, which the test runner needs now and then.
    await new Promise(setImmediate);
  }
  return campaign;
}
