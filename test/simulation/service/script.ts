import { HALF } from '../broker.js';
import type { Store } from '../database.js';
import type { Site } from '../ports.js';
import { breakBroker } from '../storm.js';
import type { World } from '../world.js';
import type { ServiceAuditor } from './auditor.js';
import { ServiceCommands } from './commands.js';
import { type OrderEvent, OrderService, TAGS, WORK_MS } from './orders.js';

/** Longer than a claim. */
const REST_MS = 10_100;

/** The service sends its events, and users start commands beside it at random, while faults strike. */
export async function serviceStorm(
  world: World,
  site: Site<ServiceAuditor>,
  store: Store,
): Promise<ServiceCommands> {
  const { random } = world;
  const { events } = site.auditor;
  const commands = new ServiceCommands(world, store, site);
  const service = new OrderService(world, site, store, events);
  const seconds = random.pick([20, 40]);
  const over = new AbortController();
  const keep = async (start: () => Promise<void>) => {
    while (world.faulty) {
      await world.sleep(random.between(0, random.pick([100, 3000, 20_000])));
      if (world.faulty) await start();
    }
  };
  for (let count = random.between(0, 2); count > 0; count--) void keep(() => commands.standIn(over.signal));
  for (let count = random.between(0, 2); count > 0; count--)
    void keep(() => commands.consume({ signal: over.signal }));
  for (const event of events) world.after(random.between(0, seconds * 600), () => service.send(event));

  const [resumes, audits, returns] = [0.15, 0.15, 0.3].map((most) => random.pick([0, 0.3, 1]) * most);
  const onceOrTwice = (start: () => unknown) => {
    const atMs = random.between(0, 999);
    world.after(atMs, start);
    if (random.chance(0.5)) world.after(atMs + random.between(0, 40), start);
  };
  for (let second = 0; second < seconds; second++) {
    if (random.chance(returns)) service.setOnline(random.chance(0.4));
    if (random.chance(resumes)) onceOrTwice(() => commands.resume());
    const [tag, repairs] = [random.pick(TAGS), random.chance(0.7)];
    if (random.chance(audits)) onceOrTwice(() => commands.audit(tag, repairs));
    const broker = random.pick(site.brokers);
    world.after(random.between(0, 999), () => broker.up && breakBroker(world, broker));
    await world.sleep(1000);
  }
  world.stopFaults();
  service.setOnline(false);
  over.abort();
  await world.sleep(WORK_MS);
  return commands;
}

/** Faults have stopped, and the service is down. What a user is told to do must deliver and apply everything. */
export async function serviceCalm(
  world: World,
  { auditor, brokers }: Site<ServiceAuditor>,
  commands: ServiceCommands,
): Promise<void> {
  const { events } = auditor;
  const expired = brokers.some(({ keptFrom }) => keptFrom > 0);
  const isMissing = ({ decision, copies }: OrderEvent) => decision === 'commit' && copies.size === 0;
  const isOwedAnswer = (event: OrderEvent) => event.decision === 'commit' && auditor.isPending(event);
  await commands.untilQuiet();

  if (events.some(isOwedAnswer) || world.random.chance(0.5)) {
    const stop = new AbortController();
    const standIn = commands.standIn(stop.signal);
    await world.sleep(3000);
    if (world.random.chance(0.5)) await Promise.all([commands.resume(), commands.resume()]);
    await world.until(() => !events.some(isOwedAnswer));
    stop.abort();
    await standIn;
    const owed = events.find(isOwedAnswer);
    auditor.require(!owed, 'no loss', owed, 'was never settled by the stand-in');
  }
  await world.sleep(REST_MS);

  for (const tag of TAGS) {
    const missing = events.filter((event) => event.tag === tag && isMissing(event));
    const findings = await commands.audit(tag, false);
    auditor.require(findings, 'an honest report', undefined, 'the audit failed with no fault');
    const unlisted = missing.find(({ key }) => !findings?.some((finding) => finding.key === key));
    auditor.require(!unlisted, 'no loss', unlisted, 'is missing, and was not reported');
    if (missing.length === 0) continue;
    await Promise.all([commands.audit(tag, true), commands.audit(tag, true)]);
    const halves = brokers.flatMap((broker) => broker.queue(HALF));
    const left = missing.find(
      (event) => isMissing(event) && halves.some((half) => auditor.eventOf(half) === event),
    );
    auditor.require(!left || expired, 'no loss', left, 'was not repaired');
  }

  await commands.consume({ untilIdleMs: 0 });
  const isKept = (event: OrderEvent) =>
    brokers.some(({ log, keptFrom }) => log.slice(keptFrom).some((entry) => event.copies.has(entry)));
  const dropped = events.find((event) => event.effects === 0 && isKept(event));
  auditor.require(!dropped, 'each effect once', dropped, 'is on the topic, and was never applied');
}
