import fc from 'fast-check';
import { expect, test } from 'vitest';
import { slotOf } from '../../../src/jobs/relay/message.js';
import { publish } from '../../../src/jobs/relay/publish.js';
import { Window } from '../../../src/jobs/send/window.js';
import { RmqtxError } from '../../../src/model/errors.js';

test('the slots of business ids never change', () => {
  expect(['order-1', 'order-2', '订单', ''].map((order) => slotOf(order, 1000))).toMatchInlineSnapshot(`
    [
      516,
      880,
      980,
      809,
    ]
  `);
});

test('whatever order the answers come in, a business id goes one row at a time and stops at its first failure', async () => {
  const plan = fc.record({
    order: fc.constantFrom('a', 'b', 'c'),
    kind: fc.constantFrom('stored', 'stored', 'stored', 'busy', 'uncertain'),
  });
  const property = fc.asyncProperty(
    fc.scheduler(),
    fc.array(plan, { maxLength: 30 }),
    async (scheduler, plans) => {
      const rows = plans.map(({ order }, id) => ({
        ref: String(id),
        id: String(id),
        bizId: order,
        topic: 'T',
        key: null,
        body: Buffer.from('x'),
        bodyBytes: 1,
      }));
      const flying = new Set();
      const sendPlain = ({ event: { properties } }, done) => {
        expect(flying).not.toContain(properties.BIZ_ID);
        flying.add(properties.BIZ_ID);
        void scheduler.schedule(Promise.resolve()).then(() => {
          flying.delete(properties.BIZ_ID);
          done({ kind: plans[properties.OUTBOX_ID].kind, error: new RmqtxError('BROKER_ERROR', 'no') });
        });
      };
      const publishing = {
        producer: { sendPlain },
        window: new Window(2),
        outbox: 'o',
        routes: new Map([['T', [{}, {}]]]),
        sendBy: { passed: () => false },
        signal: new AbortController().signal,
      };
      const { sent, unsent } = await scheduler.waitFor(publish(publishing, rows));
      for (const order of ['a', 'b', 'c']) {
        const own = rows.filter(({ bizId }) => bizId === order);
        const stored = own.filter(({ ref }) => sent.some((each) => each.ref === ref));
        expect(stored).toEqual(own.slice(0, stored.length));
        expect(stored.every(({ id }) => plans[id].kind === 'stored')).toBe(true);
        const stopped = unsent.find(({ row }) => row.bizId === order);
        expect(stopped?.row).toBe(own[stored.length]);
        // Only another row's lost answer keeps a sound row back.
        if (stopped?.kind === 'refused') expect(unsent.some(({ kind }) => kind === 'uncertain')).toBe(true);
        else if (stopped) expect(stopped.kind).toBe(plans[stopped.row.id].kind);
      }
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 100 });
});
