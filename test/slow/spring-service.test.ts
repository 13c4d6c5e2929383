import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { compileJava, jarsIn } from '../../src/dev/compile.js';
import { resolveJars } from '../../src/dev/maven.js';
import { JAVA } from '../../src/dev/tools.js';
import { until } from '../support/cli.js';
import { shared } from '../support/cluster.js';
import { freshDatabase } from '../support/databases.js';
import { orders, verdicts } from '../support/orders.js';

const FIXTURE = new URL('../../fixtures/spring-order-service/', import.meta.url);
const fixture = (name) => readFileSync(new URL(name, FIXTURE), 'utf8');

async function startOrderService(cli, settings) {
  const lib = await resolveJars('spring-order-service-2.3.6', [
    'org.springframework.boot:spring-boot-starter-jdbc:3.5.16',
    // The RocketMQ starter would otherwise bring these from Spring 5.
    ...['context', 'aop', 'expression', 'messaging'].map(
      (name) => `org.springframework:spring-${name}:6.2.19`,
    ),
    'com.fasterxml.jackson.core:jackson-databind:2.19.2',
    'com.fasterxml.jackson.datatype:jackson-datatype-jsr310:2.19.2',
    'org.apache.rocketmq:rocketmq-spring-boot-starter:2.3.6',
    'org.xerial:sqlite-jdbc:3.49.1.0',
  ]);
  const sources = Object.fromEntries(
    ['OrderService.java', 'OrderListener.java'].map((name) => [name, fixture(name)]),
  );
  const classes = await compileJava({ sources, jars: await jarsIn(lib), javaLevel: 17 });
  cli.write('application.properties', fixture('application.properties'));
  const service = cli.spawn(JAVA.command, [
    ...[
      '-Xmx256m',
      '-XX:TieredStopAtLevel=1',
      '-XX:+UseSerialGC',
      '-XX:-UsePerfData',
      '-Dfile.encoding=UTF-8',
    ],
    // Without this, a client that lacks an address of its own would ask a public host for one.
    `-Drocketmq.namesrv.addr=${shared.namesrv}`,
    ...[`-Duser.home=${cli.dir}`, `-Djava.io.tmpdir=${cli.dir}`],
    ...['-cp', [classes, join(lib, '*')].join(delimiter), 'shop.OrderService'],
    `--rocketmq.name-server=${shared.namesrv}`,
    ...Object.entries(settings).map(([name, value]) => `--${name}=${value}`),
  ]);
  await service.waitFor(/^ready$/m);
  return service;
}

test('a Spring service is killed after its commit, and a stand-in delivers the order once', async (context) => {
  const { cli, topic, cluster, messages } = await orders(context);
  const group = `${topic}-shop`;
  const db = await freshDatabase(context, 'sqlite');
  await db.query(fixture('schema.sql'));
  const [done, committed, uncommitted] = ['1001', '9007199254740993', '9007199254740992'];
  // Java compresses a body from 4,096 bytes.
  const note = '订单已创建：青花瓷茶具，请尽快发货。'.repeat(200);
  const service = await startOrderService(cli, {
    'rocketmq.producer.group': group,
    'orders.topic': topic,
    'spring.datasource.url': `jdbc:sqlite:${db.location}`,
  });
  const byHeader = ['--key-from', 'property:ORDER_ID', '--json'];
  const standIn = (...flags) => [
    ...['check-daemon', '--group', group, '--topic', topic, '--db', db.location, '--min-age', '1s'],
    ...['--check-sql', 'select order_id from t_order where order_id = :key', ...byHeader, ...flags],
  ];
  const audit = () =>
    cli.run([
      'reconcile',
      topic,
      '--db',
      db.location,
      '--query',
      'select order_id from t_order',
      ...byHeader,
    ]);

  service.stdin.write(`${done} COMPLETE 现货\n`);
  await service.waitFor(`reported ${done}`);
  const [broker] = await cluster.direct.brokers.list();
  await until(async () => (await cluster.direct.brokers.producers(broker.name, group)).length > 0);
  expect((await cli.ok(standIn('--dry-run'))).json.online).toHaveLength(1);
  service.stdin.write(`${uncommitted} STALL_BEFORE_INSERT 缺货\n${committed} STALL_AFTER_COMMIT ${note}\n`);
  await Promise.all([committed, uncommitted].map((id) => service.waitFor(`stalled ${id}`)));
  await service.kill('SIGKILL');
  expect(await db.query('select order_id from t_order order by 1')).toEqual([[done], [committed]]);

  const listed = async () =>
    (await cli.ok(['half', 'list', '--topic', topic, ...byHeader])).json.halves
      // Java's report is one-way, so a busy broker can leave the first order to the stand-in too.
      .filter(({ key }) => key !== done)
      .map((half) => `${half.group} ${half.key}`)
      .sort();
  expect(await listed()).toEqual([`${group} ${uncommitted}`, `${group} ${committed}`]);
  const before = await audit();
  expect([before.code, verdicts(before)]).toMatchObject([4, { [committed]: 'pending' }]);

  const first = await cli.run(standIn('--until-settled'));
  expect([first.code, first.json.unsettled]).toEqual([4, 1]);
  expect(first.stderr).toContain(`"key":"${committed}","answer":"commit"`);
  const second = await cli.run(standIn('--until-settled', '--on-missing', 'rollback-after:1s'));
  expect([second.code, second.json.commit, await listed()]).toEqual([0, 0, []]);

  const delivered = await messages();
  expect(delivered.map(({ properties }) => properties.ORDER_ID).sort()).toEqual([done, committed]);
  const order = delivered.find(({ properties }) => properties.ORDER_ID === committed);
  expect([order.keys, order.body.toString()]).toEqual(['', `{"orderId":${committed},"note":"${note}"}`]);
  const after = await audit();
  expect([after.code, after.json.counts.delivered, after.json.findings]).toEqual([0, 2, []]);
});
