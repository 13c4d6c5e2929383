import { expect, test } from 'vitest';
import { client, end } from './client.js';
import { fakeNameServer, fakeServer, listen } from './wire.js';

const STORED = { fields: { queueOffset: '7', msgId: '7F00000100002A9F0000010000000002' } };
const refusing = (context) => listen(context, (socket) => socket.resetAndDestroy());

async function oneBroker(context, answerSend) {
  const requests = [];
  const address = await fakeServer(context, (request, socket) => {
    requests.push(request);
    return request.code === 310 ? answerSend(socket) : {};
  });
  const mq = client(context, await fakeNameServer(context, { a: address }));
  const [queue] = await mq.producer.queues('Orders');
  return { mq, queue, requests };
}

test('an end names the broker, the real topic and 64-bit offsets', async (context) => {
  const { mq, queue, requests } = await oneBroker(context, () => STORED);
  await mq.decide(queue, 'k', 'commit');
  const names = ['bname', 'topic', 'tranStateTableOffset', 'commitLogOffset', 'commitOrRollback'];
  expect(names.map((name) => requests.at(-1).field(name))).toEqual([
    'a',
    'Orders',
    '7',
    `${2 ** 40 + 2}`,
    '8',
  ]);
});

test.for([
  [{ code: 10, ...STORED }, 'unsafe', 'BROKER_ERROR'],
  [{ code: 11, ...STORED }, 'unsafe', 'BROKER_ERROR'],
  [{ code: 12, ...STORED }, 'unsafe', 'BROKER_ERROR'],
  [{ code: 2, remark: '[TIMEOUT_CLEAN_QUEUE]' }, 'busy', 'BROKER_ERROR'],
  [{ code: 1, remark: '[PC_SYNCHRONIZED]broker busy' }, 'busy', 'BROKER_ERROR'],
  [{ code: 1, remark: 'in-sync replicas not enough' }, 'refused', 'BROKER_ERROR'],
  [{ code: 1, remark: 'java.lang.NullPointerException' }, 'uncertain', 'BROKER_ERROR'],
  [{ code: 1, remark: 'a.AclException: No default permission' }, 'refused', 'PERMISSION_DENIED'],
  [{ code: 13 }, 'refused', 'BAD_INPUT'],
  [{ code: 16 }, 'refused', 'PERMISSION_DENIED'],
  [{ code: 17 }, 'refused', 'TOPIC_NOT_FOUND'],
  [{ code: 0 }, 'uncertain', 'PROTOCOL_ERROR'],
])('send reply %# is classified', async ([reply, kind, code], context) => {
  const { mq, queue } = await oneBroker(context, () => reply);
  expect(await mq.trySend(queue, 'k')).toMatchObject({ kind, error: { code } });
});

test('a cut leaves a send uncertain and kills older handles; the next send reconnects', async (context) => {
  let sends = 0;
  const { mq, queue, requests } = await oneBroker(context, (socket) =>
    ++sends === 2 ? void socket.destroy() : STORED,
  );
  const old = await mq.half(queue, 'a');
  expect((await mq.trySend(queue, 'b')).kind).toBe('uncertain');
  expect((await mq.half(queue, 'c')).alive).toBe(true);
  expect([old.alive, (await end(old, 'commit')).kind]).toEqual([false, 'failed']);
  expect(requests.filter(({ code }) => code === 37)).toEqual([]);
});

test('a broker that moved is found again after a failure', async (context) => {
  const brokers = { a: await refusing(context) };
  const mq = client(context, await fakeNameServer(context, brokers));
  const queue = { topic: 'Orders', broker: 'a', queueId: 0 };
  expect((await mq.trySend(queue, 'k')).error.code).toBe('BROKER_UNREACHABLE');
  brokers.a = await fakeServer(context, () => STORED);
  expect((await mq.trySend(queue, 'k')).kind).toBe('stored');
});

test('a send that never left the process is refused, not uncertain', async (context) => {
  const mq = client(context, await fakeNameServer(context, {}));
  const result = await mq.trySend({ topic: 'Orders', broker: 'a', queueId: 0 }, 'k');
  expect(result).toMatchObject({ kind: 'refused', error: { message: expect.stringContaining('no master') } });
});

test.for([
  ['no broker is listed', {}, 'BROKER_UNREACHABLE'],
  ['a broker is listed', { a: { cluster: 'c', brokerName: 'a' } }, 'TOPIC_NOT_FOUND'],
])('a topic has no route, and %s', async ([, brokerAddrTable, code], context) => {
  const namesrv = await fakeServer(context, (request) =>
    request.code === 106 ? { body: JSON.stringify({ brokerAddrTable }) } : { code: 17 },
  );
  const { producer, direct } = client(context, namesrv);
  const { reader } = direct;
  await expect(producer.queues('Orders')).rejects.toMatchObject({ code });
  await expect(reader.queues('Orders')).rejects.toMatchObject({ code });
});

test.for([
  ['a slave that acts for its master is not read', 1, 'BROKER_UNREACHABLE'],
  ['a master that is closed to senders is read', 0, 5],
])('%s', async ([, trueId, expected], context) => {
  const address = await fakeServer(context, () => ({ fields: { offset: '5' } }));
  const broker = (id) => ({ brokerName: 'a', brokerAddrs: { [id]: address }, enableActingMaster: true });
  const route = { brokerDatas: [broker(0)], queueDatas: [{ brokerName: 'a', readQueueNums: 1, perm: 4 }] };
  const namesrv = await fakeServer(context, ({ code }) => ({
    body: JSON.stringify(code === 105 ? route : { brokerAddrTable: { a: broker(trueId) } }),
  }));
  const { reader } = client(context, namesrv).direct;
  const [queue] = await reader.queues('Orders');
  const range = await reader.range(queue).catch(({ code }) => ({ max: code }));
  expect(range.max).toBe(expected);
});

test('sends use the masters that answer, and scans list them all', async (context) => {
  const brokers = { a: await refusing(context), b: await fakeServer(context, () => ({})) };
  const mq = client(context, await fakeNameServer(context, brokers));
  expect((await mq.producer.queues('Orders')).map(({ broker }) => broker)).toEqual(['b', 'b']);
  expect((await mq.direct.reader.queues('Orders')).map(({ broker }) => broker)).toEqual(['a', 'a', 'b', 'b']);
  const membership = await mq.producer.openChecks(() => {}).register([{ topic: 'Orders', group: 'g' }]);
  expect(membership).toMatchObject({ joined: ['b'], failures: [{ code: 'BROKER_UNREACHABLE' }] });
});

test('dead and silent name servers are passed over, and partial routes are merged', async (context) => {
  const address = await fakeServer(context, () => ({}));
  const mq = client(context, [
    await listen(context, () => {}),
    await refusing(context),
    await fakeNameServer(context, { b: address }),
    await fakeNameServer(context, { a: address, b: address }),
  ]);
  expect((await mq.direct.brokers.list()).map(({ name }) => name)).toEqual(['a', 'b']);
  expect([...(await mq.direct.topics.route('Orders'))]).toEqual([['b', 2]]);
});

test('an unreachable advertised address is named with its fixes, and can be mapped', async (context) => {
  const advertised = await refusing(context);
  const namesrv = await fakeNameServer(context, { a: advertised });
  const error = await client(context, namesrv)
    .producer.queues('Orders')
    .catch((each) => each);
  expect(error).toMatchObject({ code: 'BROKER_UNREACHABLE', message: expect.stringContaining(advertised) });
  expect(error.hint).toMatch(/brokerIP1.*--address-map/);
  const addressMap = { [advertised]: await fakeServer(context, () => ({})) };
  expect(await client(context, namesrv, { addressMap }).producer.queues('Orders')).toHaveLength(2);
});

test('close fails what is in flight, and opens nothing afterwards', async (context) => {
  const { mq, queue } = await oneBroker(context, () => undefined);
  const inFlight = mq.trySend(queue, 'k');
  await mq.close();
  await mq.close();
  expect((await inFlight).error.code).toBe('ABORTED');
  expect(await mq.trySend(queue, 'k')).toMatchObject({ kind: 'refused', error: { code: 'ABORTED' } });
  await expect(mq.direct.brokers.list()).rejects.toMatchObject({ code: 'ABORTED' });
});

test('a shed read is repeated, and a denied one is not', async (context) => {
  const replies = [{ code: 2 }, { fields: { offset: '5' } }, { code: 16 }, { fields: { offset: '6' } }];
  const mq = client(
    context,
    await fakeNameServer(context, { a: await fakeServer(context, () => replies.shift()) }),
  );
  const read = () => mq.direct.reader.groupOffset('g', { topic: 'Orders', broker: 'a', queueId: 0 });
  expect(await read()).toBe(5);
  await expect(read()).rejects.toThrow(/wants Get on Topic:Orders and on Group:g/);
});

test('a failure is taken neither for an empty producer group nor for a missing consumer group', async (context) => {
  let remark = 'java.lang.NullPointerException';
  const codes = [];
  const address = await fakeServer(context, ({ code }) => {
    codes.push(code);
    return code === 200 ? {} : { code: 1, remark };
  });
  const { direct } = client(context, await fakeNameServer(context, { a: address }));
  await expect(direct.brokers.producers('a', 'g')).rejects.toMatchObject({ code: 'BROKER_ERROR' });
  await expect(direct.groups.ensure('a', 'g')).rejects.toMatchObject({ code: 'BROKER_ERROR' });
  remark = 'the producer group[g] not exist';
  expect(await direct.brokers.producers('a', 'g')).toEqual([]);
  remark = 'No group in this broker';
  await direct.groups.ensure('a', 'g');
  expect(codes).toEqual([204, 352, 204, 352, 200]);
});

test("callers share the broker's costly runtime info, but never an answer asked for before they came", async (context) => {
  let asked = 0;
  const late = [];
  const address = await fakeServer(context, () => {
    if (++asked === 1) late.push(wait(), wait(), wait());
    return { body: '{}' };
  });
  const { brokers } = client(context, await fakeNameServer(context, { a: address })).direct;
  const wait = () => brokers.nowMs('a');
  await Promise.all([wait(), wait(), wait()]);
  await Promise.all(late);
  expect(asked).toBe(2);
});
