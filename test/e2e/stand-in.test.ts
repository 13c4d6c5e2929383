import { existsSync } from 'node:fs';
import { describe, test } from 'vitest';
import { until, workspace } from '../support/cli.js';
import { mockWebhook, startDaemon } from '../support/daemon.js';
import { freshDatabase, onEachDatabase } from '../support/databases.js';
import { orders } from '../support/orders.js';
import { REQUEST } from '../support/relay.js';
import { answers, deadService, standInFor } from '../support/stand-in.js';

const OFFSET_BY_TIME = 29;

describe.concurrent('a stand-in', () => {
  test('shows its answers in a dry run, then gives them, and keeps no ledger', async (context) => {
    const { expect } = context;
    const service = await deadService(context);
    for (const id of ['paid', 'twice', 'double', 'double', 'sent', 'second']) await service.row(id);
    await service.row('void', 'rollback');
    await service.row('open', 'new');
    await service.plant('sent', 'order sent', 'earlier-attempt');
    await service.plant('second', 'another event of this order', 'earlier-event');
    const keys = ['paid', 'twice', 'twice', 'double', 'sent', 'second', 'void', 'open', 'missing'];
    await Promise.all(keys.map((key) => service.half(key)));

    const relay = await service.relay();
    const dry = await service.run('--dry-run', '--address-map', relay.addressMap);
    expect(dry.json.answers.map(({ key, answer, reason }) => `${key} ${answer} ${reason}`).sort()).toEqual([
      'double unknown several-rows',
      'missing unknown no-row',
      'open unknown undecided',
      'paid commit committed',
      'second unknown other-content',
      'sent rollback already-delivered',
      'twice commit committed',
      'twice unknown claimed',
      'void rollback rolled-back',
    ]);
    expect([dry.code, relay.count(REQUEST.heartbeat), relay.count(REQUEST.end)]).toEqual([0, 0, 0]);

    const { code, json } = await service.run('--until-settled');
    expect([code, json.commit, json.unsettled, json.discarded]).toEqual([4, 2, 4, 0]);
    expect(await service.keys()).toEqual(['paid', 'second', 'sent', 'twice']);
    expect(await service.pending()).toEqual(['double', 'missing', 'open', 'second']);
    expect(existsSync(service.cli.path('rmqtx.db'))).toBe(false);
  });

  test('by default leaves a half for a minute, and rolls back a missing row only when old enough', async (context) => {
    const { cli, topic, group, db, ...service } = await deadService(context);
    await Promise.all([service.row('young'), service.row('old')]);
    await service.half('old', { ageMs: 61_000 });
    await service.half('absent', { ageMs: 61_000 });
    await service.half('long-absent', { ageMs: 3_601_000 });
    // Born ahead of this clock, so that it stays young however slowly the test runs.
    await service.half('young', { ageMs: -3_600_000 });
    const daemon = cli.start([...standInFor(group, topic, db), '--on-missing', 'rollback-after:1h']);
    for (const key of ['young', 'old', 'absent', 'long-absent']) await daemon.waitFor(`"key":"${key}"`);
    const result = await daemon.kill();
    context.expect(answers(result)).toMatchObject({
      young: ['unknown too-young'],
      absent: ['unknown no-row-yet'],
      'long-absent': ['rollback no-row-in-time'],
    });
    context.expect(result.stderr).toContain('"event":"short-window"');
    await until(async () => (await service.keys()).length > 0);
    context.expect([result.code, await service.keys()]).toEqual([0, ['old']]);
  });

  test.for(['is back', 'came and went'])(
    'ends nothing if the service %s during its scan',
    async (visit, context) => {
      const { topic, group, cluster, ...service } = await deadService(context);
      await service.row('1');
      await service.plant('0', 'something to read', 'earlier');
      const relay = await service.relay();
      const seek = relay.hold({ code: OFFSET_BY_TIME });
      await service.half('1');
      const standIn = service.start(
        '--address-map',
        relay.addressMap,
        '--look-back',
        '1h',
        '--until-settled',
      );
      await seek.reached;
      const live = cluster.producer.openChecks(() => {});
      await live.register([{ topic, group }]);
      if (visit === 'came and went') {
        await standIn.waitFor('"event":"service-online"');
        await live.register([]);
        await standIn.waitFor('"event":"service-gone"');
      }
      seek.lift();
      await standIn.waitFor('"event":"answer"');
      // On a slow machine the held request times out first.
      context.expect(answers(standIn)['1'][0]).toMatch(/^unknown (service-online|topic-unreadable)$/);
    },
  );

  test('waits out its timeout beside a live service, unless told to answer alongside', async (context) => {
    const { topic, group, cluster, ...service } = await deadService(context);
    await service.row('1');
    await service.half('1');
    await cluster.producer.openChecks(() => {}).register([{ topic, group }]);
    const waited = await service.run('--until-settled', '--timeout', '1s');
    context.expect([waited.code, waited.json.commit, waited.json.unsettled]).toEqual([4, 0, 1]);
    const joined = await service.run('--until-settled', '--alongside');
    context.expect([joined.code, await service.keys()]).toEqual([0, ['1']]);
  });

  test.for([
    ['the key alone', undefined, [], 'commit committed'],
    ['--tag', undefined, ['--tag', 'paid'], undefined],
    [':tag', 'select id from t_order where id = :key and state = :tag', [], 'unknown no-row'],
  ])(
    "by %s, commits an order's second event, and counts no other tag as its copy",
    async ([, query, flags, shipped], context) => {
      const service = await deadService(context, {
        query: query ?? 'select id from t_order where id = :key',
      });
      await service.row('1', 'paid');
      await service.half('1', { tag: 'created', list: 'topic' });
      await Promise.all(['paid', 'shipped'].map((tag) => service.half('1', { tag })));
      const options = ['--on-other-content', 'rollback', ...flags];
      const { json } = await service.run('--dry-run', ...options);
      const preview = Object.fromEntries(
        json.answers.map(({ tag, answer, reason }) => [tag, `${answer} ${reason}`]),
      );
      context.expect(preview).toEqual({ paid: 'commit committed', shipped });

      const { stderr } = await service.run('--until-settled', ...options);
      context.expect(stderr).toContain('"key":"1","answer":"commit","reason":"committed","tag":"paid"');
      const tags = (await service.messages()).map(({ tag }) => tag).sort();
      context
        .expect(tags)
        .toEqual(['created', 'paid', ...(shipped === 'commit committed' ? ['shipped'] : [])]);
    },
  );

  test('neither rolls back nor commits on the strength of a message that cannot be parsed', async (context) => {
    const service = await deadService(context);
    await Promise.all([service.row('1'), service.row('2')]);
    await service.half('a', { body: '{"id":"1"', list: 'topic' });
    await service.half('b', { body: '{"id":"1"}' });
    await service.half('c', { body: '{"id":"2' });
    const result = await service.run(
      '--until-settled',
      '--key-from',
      'json:/id',
      '--on-missing',
      'rollback-after:0s',
    );
    context.expect(answers(result)).toEqual({ 1: ['unknown topic-unparsable'], '': ['unknown unparsable'] });
    context.expect([result.code, await service.keys()]).toEqual([4, ['a']]);
  });

  test('serves health and metrics, and alerts on a discard that is owed', async (context) => {
    const { cli, group, topic, db, ...service } = await deadService(context);
    const hook = await mockWebhook(context);
    await Promise.all([service.row('1'), service.row('2')]);
    await service.half('1', { tag: 'paid', ageMs: 30 * 86_400_000, list: 'discardedHalves' });
    await service.half('2', { ageMs: 61_000 });
    const daemon = await startDaemon(cli, standInFor(group, topic, db).slice(1), {
      env: { RMQTX_ALERT_URL: hook.url },
    });
    await daemon.ready();
    await daemon.logged({ event: 'discarded', key: '1', tag: 'paid' });
    await daemon.logged({ key: '2', answer: 'commit' });
    context.expect(await daemon.metrics()).toMatchObject({
      'rmqtx_checks_total{answer="commit"}': 1,
      rmqtx_database_up: 1,
      rmqtx_discarded_halves_total: 1,
    });
    const { body } = await until(() => hook.requests[0]);
    context.expect(body).toMatchObject({ kind: 'discarded', events: [{ topic, key: '1' }] });
    context.expect(body.text).toContain(`rmqtx half resume --topic ${topic} --group ${group}`);
  });

  test("answers unknown for another topic's half, and while the query fails", async (context) => {
    const service = await deadService(context);
    const other = await orders(context);
    await Promise.all([service.row('1'), service.row('2')]);
    const daemon = service.start('--on-missing', 'rollback-after:0s');
    await daemon.waitFor('"event":"membership"');
    await service.half('2', { to: (await service.cluster.producer.queues(other.topic))[0] });
    await service.db.query('alter table t_order rename to t_moved');
    await service.half('1');
    await daemon.waitFor('"reason":"query-failed"');
    await service.db.query('alter table t_moved rename to t_order');
    await daemon.waitFor('"reason":"other-topic"');
    await until(async () => (await service.keys()).length > 0);
    context.expect(answers(await daemon.kill())['2']).toEqual(['unknown other-topic']);
    context.expect([await service.keys(), await other.keys()]).toEqual([['1'], []]);
  });

  test('does not call a discarded half settled', async (context) => {
    const service = await deadService(context);
    await service.row('1');
    // The broker discards a half that is older than its retention, without a check.
    await Promise.all(
      ['1', '2'].map((key) => service.half(key, { ageMs: 30 * 86_400_000, list: 'discardedHalves' })),
    );
    const { code, json, stderr } = await service.run('--until-settled', '--min-age', '365d');
    context.expect([code, json.unsettled, json.discarded]).toEqual([4, 0, 1]);
    context.expect(stderr).toContain(`rmqtx half resume --topic ${service.topic} --group ${service.group}`);
  });

  test.for([
    [['--check-sql', 'select id from t_order'], /must use :key/],
    [['--check-sql', 'select id from t_order where id = :id'], /must use :key/],
    [['--check-sql', 'delete from t_order where id = :key'], /cannot run here/],
    [['--check-sql', 'select id from t_ordr where id = :key'], /t_ordr/],
    [[], /NoSuchTopic/],
    [['--group', ''], /needs --group/],
    [['--on-missing', 'rollback'], /rollback-after:5m/],
    [['--on-unknown', 'commit'], /--on-unknown cannot be used with --check-sql/],
  ])('refuses %j', async ([flags, message], context) => {
    const db = await freshDatabase(context, 'sqlite');
    await db.query('create table t_order (id text, state text)');
    const args = standInFor('G', 'NoSuchTopic', db);
    if (args.includes(flags[0])) args.splice(args.indexOf(flags[0]), 2);
    const { code, json } = await workspace(context).run([...args, ...flags]);
    context.expect([code, json.error.message]).toEqual([2, context.expect.stringMatching(message)]);
  });
});

onEachDatabase('a stand-in', (kind) => {
  test.concurrent('tells a big id from its neighbour, and from another spelling', async (context) => {
    const service = await deadService(context, { kind, idType: 'bigint' });
    await Promise.all([service.row('9007199254740993'), service.row('7')]);
    await Promise.all(['9007199254740993', '9007199254740992', '007'].map((key) => service.half(key)));
    const result = await service.run('--until-settled');
    context.expect(answers(result)).toMatchObject({
      '007': ['unknown other-key'],
      '9007199254740992': [context.expect.stringMatching(/^unknown (no-row|other-key)$/)],
    });
    context.expect([result.code, await service.keys()]).toEqual([4, ['9007199254740993']]);
  });
});
