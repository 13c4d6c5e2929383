import { Connection } from '../../src/broker/remoting/connection.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { collect } from '../broker/remoting/client.js';
import { until } from './cli.js';
import { orders } from './orders.js';
import { startRelay } from './relay.js';

const UPDATE_BROKER_CONFIG = 25;

export const ALWAYS = Number.POSITIVE_INFINITY;
export const ADD_ORDER = ['--sql', 'insert into t_order values (:key)'];

/** The keys that `send --count` makes, in the order of `keys()`. */
export function numbered(count, prefix = 'order-') {
  return Array.from({ length: count }, (_, index) => `${prefix}${index + 1}`).sort();
}

/** Changes settings on a running broker of the test's own cluster. */
export async function setBroker({ address }, settings) {
  const connection = new Connection(address, {});
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
  const { code, remark } = await connection
    .request(UPDATE_BROKER_CONFIG, {}, lines.join('\n'))
    .finally(() => connection.close());
  if (code !== 0) throw new Error(`the broker refused ${lines}: ${remark}`);
}

/** `orders`, with a ledger that has a table for `ADD_ORDER`, and what fault tests need to wait for. */
export async function faultScene(scope, namesrv = undefined) {
  const scene = await orders(scope, namesrv);
  const { cli, topic, cluster, keys, reconcile } = scene;
  const { db } = await openLedger(cli.path('rmqtx.db'), true);
  scope.onTestFinished(() => db.close());
  await db.run('CREATE TABLE t_order (id TEXT)');

  const pendingHalves = async () => {
    const brokers = await cluster.direct.brokers.list();
    const lists = await Promise.all(
      brokers.map(({ name }) => collect(cluster.direct.reader.pendingHalves(name, topic))),
    );
    return lists.flat();
  };
  const reportWhen = (accept) =>
    until(async () => {
      const report = await reconcile();
      if (accept(report)) return report;
      throw new Error(`reconcile exits ${report.code}: ${report.stdout.slice(0, 2000)}`);
    });

  return {
    ...scene,
    db,
    pendingHalves,
    reportWhen,
    /** The keys whose SQL was committed, with repeats. */
    rows: async () => (await db.rows('SELECT id FROM t_order')).flat().sort(),
    /** Resolves once it can get checks. */
    async daemon(...args) {
      const daemon = cli.start(['check-daemon', '--log-format', 'json', ...args]);
      await daemon.waitFor('registered as');
      return daemon;
    },
    /** The keys on the topic once reconcile is clean and no half is left that could add to them. */
    async finalKeys() {
      await until(async () => (await pendingHalves()).length === 0, { intervalMs: 500 });
      await reportWhen(({ code }) => code === 0);
      return keys();
    },
    /** A relay in front of the first broker, and the flags that route a command through it. */
    async relayed() {
      const [{ address }] = (await cluster.direct.brokers.list()).toSorted((a, b) =>
        a.name.localeCompare(b.name),
      );
      const relay = await startRelay(scope, address);
      return { relay, via: ['--address-map', relay.addressMap] };
    },
  };
}

/** Matches a daemon's JSON log line. */
export function answered(answer, reason) {
  return `"answer":"${answer}","reason":"${reason}"`;
}
