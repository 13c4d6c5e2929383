import { type Broker, HALF } from './broker.js';
import type { Commands } from './commands.js';
import { LEDGER_ID } from './database.js';
import { attemptOf, type Case, type LedgerAuditor } from './ledger-auditor.js';
import type { Site } from './ports.js';
import type { World } from './world.js';

/** The first part of a run: users start commands at random, while faults strike. */
export async function storm(
  world: World,
  site: Site<LedgerAuditor>,
  commands: Commands,
  over: AbortSignal,
): Promise<void> {
  const { random } = world;
  const events = [...site.auditor.cases.values()];
  const seconds = random.pick([15, 30, 50]);
  const rate = (most: number) => random.pick([0, 0.3, 1]) * most;
  const rates = {
    send: random.pick([0.1, 0.3]),
    resolve: rate(0.2),
    reconcile: rate(0.4),
    repair: rate(0.2),
  };

  const keepDaemon = async () => {
    const onUnknown = random.pick([undefined, undefined, 'commit', 'rollback'] as const);
    while (world.faulty) {
      await world.sleep(random.between(0, random.pick([100, 3000, 20_000])));
      if (world.faulty) await commands.daemon(over, onUnknown);
    }
  };
  for (let count = random.between(0, 3); count > 0; count--) void keepDaemon();

  const send = (known: readonly Case[]) => {
    const interrupt = new AbortController();
    if (random.chance(0.1)) world.after(random.between(0, random.pick([50, 5000])), () => interrupt.abort());
    const batch = known.filter(() => random.chance(0.7));
    void commands.send([...batch, ...batch.filter(() => random.chance(0.05))], { signal: interrupt.signal });
  };
  const sometime = (start: () => unknown) => world.after(random.between(0, 999), start);

  for (let second = 0; second < seconds; second++) {
    // New events keep coming, so that a broker which lost its tail reuses the offsets.
    const known = events.slice(0, 2 + Math.floor((events.length * second * 1.3) / seconds));
    if (second === 0 || random.chance(rates.send)) {
      send(known);
      if (random.chance(0.25)) world.after(random.between(0, 40), () => send(known));
    }
    if (random.chance(rates.resolve)) {
      const open = known.filter(({ row }) => row?.decision === undefined);
      const event = random.pick(open.length > 0 ? open : known);
      sometime(() => commands.resolve(event, random.pick(['commit', 'rollback'])));
    }
    if (random.chance(rates.reconcile)) {
      const withinMs = random.chance(0.1) ? random.between(1000, 20_000) : undefined;
      sometime(() => commands.reconcile({ full: random.chance(0.1), all: random.chance(0.5), withinMs }));
    }
    if (random.chance(rates.repair)) {
      sometime(() => commands.repair({ confirmed: random.chance(0.7), dryRun: random.chance(0.1) }));
    }
    sometime(() => disturb(world, site, random.pick(site.brokers), random.pick(events)));
    await world.sleep(1000);
  }
}

function disturb(world: World, site: Site<LedgerAuditor>, broker: Broker, event: Case): void {
  if (!broker.up) return;
  if (world.strikes('stranger')) sendAsStranger(world, site, broker, event);
  if (world.strikes('tampering')) tamper(world, site, broker);
  breakBroker(world, broker);
}

/** Another producer uses our group and key: with no marker, another ledger's, or an attempt never issued. */
function sendAsStranger(
  { random }: World,
  site: Site<LedgerAuditor>,
  broker: Broker,
  { topic, key }: Case,
): void {
  const messageId = random.pick([
    '7F000001',
    `F7${'9'.repeat(30)}`,
    `F7${LEDGER_ID}${'7'.padStart(14, '0')}`,
  ]);
  const properties = { stranger: 'yes' };
  const producerGroup = `rmqtx-${LEDGER_ID.toLowerCase()}`;
  const queueId = random.between(0, site.queuesPerBroker - 1);
  const content = {
    topic,
    queueId,
    messageId,
    keys: key,
    body: Buffer.from('theirs'),
    properties,
    producerGroup,
  };
  if (messageId.includes(LEDGER_ID) || random.chance(0.5)) broker.storeHalf(content);
  else broker.publish(content);
}

/** Someone commits an old half by hand, which gives reconcile a real phantom, duplicate or mismatch to find. */
function tamper({ random }: World, { auditor }: Site<LedgerAuditor>, broker: Broker): void {
  const half = random.pick(broker.queue(HALF));
  const event = half && auditor.ownerOf(half);
  if (!event) return;
  const isDead = event.row?.attempt !== attemptOf(half) || event.row.decision === 'rollback';
  if (!isDead && event.trueCopies().length === 0) return;
  const body = random.chance(0.3) ? Buffer.from('altered') : half.body;
  broker.publish({ ...half, body, properties: { forged: 'yes' } });
}

export function breakBroker(world: World, broker: Broker): void {
  const { random } = world;
  if (world.strikes('expiry')) broker.expire();
  const hasSlave = broker.waitsFor === 'slave';
  if (broker.waitsFor !== 'none' && world.strikes('stalled-replica'))
    broker.stall(random.between(1000, 25_000));
  if (world.strikes('missing-replica')) broker.aloneUntilMs = world.nowMs + random.between(1000, 25_000);
  if (hasSlave && broker.replicates && world.strikes('planned-switch'))
    broker.failOver(random.between(2, 1000), 0, true);
  else if (hasSlave && world.strikes('failover'))
    broker.failOver(random.pick([300, 10_000]), random.pick([0, 0, 3000]), random.chance(0.3));
  else if (world.strikes('crash')) {
    const unflushedMs = world.strikes('lost-tail')
      ? random.pick([500, 5000, 20_000, Number.POSITIVE_INFINITY])
      : -1;
    broker.crash(random.between(1000, random.pick([1500, 4000, 20_000])), world.nowMs - unflushedMs);
  }
}
