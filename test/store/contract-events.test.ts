import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { CLAIM_MS, STATES, TRANSITIONS } from '../../src/model/state.js';
import { MAX_BODY_BYTES } from '../../src/model/validate.js';
import { ledgerOn } from '../../src/store/ledger/ledger.js';
import { acceptedAmong, acceptFindings } from '../../src/store/sightings/accepted.js';
import { systemClock } from '../../src/util/clock.js';
import { collect } from '../broker/remoting/client.js';
import { freshDatabase, onEachDatabase } from '../support/databases.js';
import { freshLedger, moveOf, numbered, TOPIC } from './contract-support.js';

onEachDatabase('a ledger', (kind) => {
  test('is created only when asked, and once however many ask together', async (context) => {
    const database = await freshDatabase(context, kind);
    await expect(ledgerOn(await database.open(), false, systemClock)).rejects.toMatchObject({
      code: 'LEDGER_NOT_FOUND',
    });
    const ledgers = await Promise.all(Array.from({ length: 6 }, () => database.ledger()));
    expect(new Set(ledgers.map(({ id }) => id)).size).toBe(1);
    expect(ledgers.filter(({ created }) => created)).toHaveLength(1);
  });

  test('allows every transition from the states that it lists, and from no other', async (context) => {
    const { begin, move, find, db } = await freshLedger(context, kind);
    const cases = Object.entries(TRANSITIONS).flatMap(([name, rule]) =>
      STATES.map((state) => ({
        key: `${name}/${state}`,
        name,
        rule,
        state,
        allowed: rule.from.includes(state),
      })),
    );
    const keys = cases.map(({ key }) => key);
    const begun = await begin(keys);
    for (const [code, state] of STATES.entries()) {
      const ids = begun.filter((_, index) => cases[index].state === state).map(({ id }) => id);
      await db.run('UPDATE rmqtx_events SET state = ? WHERE id IN (?)', [code, ids]);
    }
    const stale = cases.map(({ name }, index) => moveOf({ ...begun[index], attempt: 1 }, name));
    expect(new Set(await move(stale))).toEqual(new Set(['overtaken']));

    const beforeMs = await db.nowMs();
    const moved = await move(cases.map(({ name }, index) => moveOf(begun[index], name)));
    const rows = await find(keys);
    expect(
      rows.map(({ key, state, claimMs }, index) => [
        key,
        moved[index],
        state,
        claimMs >= beforeMs + CLAIM_MS,
      ]),
    ).toEqual(
      cases.map(({ key, rule, state, allowed }) =>
        allowed ? [key, 'moved', rule.to, rule.claims === true] : [key, 'overtaken', state, false],
      ),
    );
  });

  test('renews, settles, skips or refuses a key that is sent again', async (context) => {
    const { begin, move, writer, events, states } = await freshLedger(context, kind);
    const keys = ['undecided', 'abandoned', 'committed', 'acknowledged', 'seen', 'rolled-back', 'held'];
    const first = await begin(keys);
    const words = ['fence', 'commit', 'commit', 'commit', 'rollback', 'unknown'];
    await move(words.map((word, index) => moveOf(first[index + 1], word)));
    await writer.write({ acknowledged: [first[0].id, first[3].id], seen: [first[4].id, first[5].id] });
    expect(await states(keys)).toEqual(keys);

    const again = await begin([...keys, 'new']);
    expect(again.map(({ kind }) => kind).join(' ')).toBe(
      'started started settle skip skip skip skip started',
    );
    expect(again[0].id).toBe(first[0].id);
    expect(await move([moveOf(first[0], 'commit'), moveOf(again[1], 'commit')])).toEqual([
      'overtaken',
      'moved',
    ]);
    const history = await events.history([first[0].id, first[1].id]);
    expect(history.map(({ attempt, reason }) => [attempt, reason]).sort()).toEqual([
      [first[0].attempt, 'supersede'],
      [first[1].attempt, 'fence'],
    ]);
    expect(await begin(['new'], { body: Buffer.from('other') })).toMatchObject([{ kind: 'conflict' }]);

    const backlog = await events.backlog();
    expect([...backlog.values()].map(({ count }) => count)).toEqual([2, 1, 0, 2]);
    const owed = [];
    for await (const page of events.unsettled(['committed'])) owed.push(...page.map(({ key }) => key));
    expect(owed).toEqual(['abandoned', 'committed']);
  });

  test('gives an abandoned key a corrected payload, which the old attempt cannot commit', async (context) => {
    const { begin, move, events } = await freshLedger(context, kind);
    const [first] = await begin(['a']);
    await move([moveOf(first, 'abandon')]);
    const corrected = { body: Buffer.from('corrected'), tag: 'paid', properties: { shop: '7' } };
    const [second] = await begin(['a'], corrected);
    expect(await move([moveOf(first, 'commit'), moveOf(second, 'commit')])).toEqual(['overtaken', 'moved']);
    expect((await events.payloads([first.id])).get(first.id)).toEqual(corrected);
    expect([...(await begin(['a'])), ...(await begin(['a'], corrected))]).toMatchObject([
      { kind: 'conflict' },
      { kind: 'settle' },
    ]);
  });

  test('ignores tracing, also in a row whose digest took it in', async (context) => {
    const { begin, move, query } = await freshLedger(context, kind);
    const send = async (properties) => (await begin(['a'], { body: Buffer.from('a'), properties }))[0];
    await move([moveOf(await send({ shop: '7', traceparent: 'one' }), 'rollback')]);
    expect((await send({ shop: '7', traceparent: 'two' })).kind).toBe('skip');
    await query('UPDATE rmqtx_events SET properties_digest = 12345');
    expect((await send({ shop: '7', traceparent: 'two' })).kind).toBe('skip');
    expect((await send({ shop: '7' })).kind).toBe('skip');
    expect((await send({ shop: '8', traceparent: 'one' })).kind).toBe('conflict');
    await query('DELETE FROM rmqtx_payloads');
    expect((await send({ shop: '7', traceparent: 'two' })).kind).toBe('skip');
    expect((await send({ shop: '8' })).kind).toBe('conflict');
  });

  test('tells apart keys that differ by case, accent, Unicode form or as numbers', async (context) => {
    const { begin, find } = await freshLedger(context, kind);
    const keys = [
      ...[
        'a',
        'A',
        '\u00e1',
        'a\u0301',
        'ａ',
        'a\u200b',
        'ss',
        'ß',
        '😀',
        '😁',
        '订单',
        'NULL',
        '{"a,b"}',
        `'\\`,
      ],
      ...[
        '0',
        '42',
        '42.0',
        '042',
        '9007199254740992',
        '9007199254740993',
        `${'k'.repeat(511)}1`,
        `${'k'.repeat(511)}2`,
      ],
    ];
    for (const key of keys) expect(await begin([key])).toMatchObject([{ kind: 'started' }]);
    const found = await find([...keys, 'Ss']);
    expect(found.map((event) => event?.key)).toEqual([...keys, undefined]);
    expect(found.every((event) => event?.id === event?.attempt)).toBe(true);
  });

  test('stores a batch of the largest bodies', async (context) => {
    const { begin, events } = await freshLedger(context, kind);
    const payload = { body: randomBytes(MAX_BODY_BYTES), tag: '标签', properties: { note: `'"\\😀` } };
    const begun = await begin(numbered('big-', 3), payload);
    const batches = await collect(events.withPayloads(begun, 2 * MAX_BODY_BYTES));
    expect(batches.map(({ length }) => length)).toEqual([2, 1]);
    const [, { body, ...rest }] = batches[1][0];
    expect(body.equals(payload.body)).toBe(true);
    expect(rest).toEqual({ tag: payload.tag, properties: payload.properties });
  });

  test('gives topics and queues the same numbers in every process', async (context) => {
    const one = await freshLedger(context, kind);
    const other = await one.another();
    const remember = ({ catalog }, topic: string) =>
      catalog.remember(topic, [{ topic, broker: 'b', queueId: 0 }], 'g');
    const topics = ['Paid', 'paid'];
    const [mine, theirs] = await Promise.all(
      [one, other].map((each) => Promise.all(topics.map((topic) => remember(each, topic)))),
    );
    expect(mine).toEqual(theirs);
    expect(mine[0][0].ref).not.toBe(mine[1][0].ref);
    expect(await one.catalog.groups()).toEqual(topics.map((topic) => ({ topic, group: 'g' })));

    await one.catalog.retire([one.queues[0]]);
    await other.catalog.refresh();
    expect(other.catalog.queuesOf(TOPIC)).toEqual([one.queues[1]]);
    const [first, second] = ['a:9876', 'b:9876'].map((address) => ({ address, transport: 'remoting' }));
    await one.catalog.recordCluster([first], false);
    await other.catalog.recordCluster([first, second], false);
    expect(await one.catalog.cluster()).toEqual([first, second]);
    await one.catalog.recordCluster([second], true);
    expect(await other.catalog.cluster()).toEqual([second]);
  });

  test('remembers an accepted finding until it changes', async (context) => {
    const { ledger } = await freshLedger(context, kind);
    const finding = { topic: TOPIC, key: 'a', verdict: 'duplicate', copies: 2 };
    await acceptFindings(ledger, [{ ...finding, copies: 3 }]);
    await acceptFindings(ledger, [finding]);
    const others = [
      { ...finding, key: 'A' },
      { ...finding, copies: 3 },
    ];
    expect([...(await acceptedAmong(ledger, [finding, ...others]))]).toEqual([finding]);
  });
});
