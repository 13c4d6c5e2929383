import { expect, test, vi } from 'vitest';
import { definitions, service } from '../../../src/broker/grpc/protocol.js';
import { answer, fakeProxy } from './fake-proxy.js';
import { end, outgoing, sendHalf, storeHalf } from './sending.js';

const { Code } = definitions;

test.for([
  [Code.TOO_MANY_REQUESTS, 'flow limit', 'busy', 'BROKER_ERROR'],
  [Code.INTERNAL_SERVER_ERROR, '[PC_SYNCHRONIZED]broker busy', 'busy', 'BROKER_ERROR'],
  [Code.UNAUTHORIZED, 'check signature failed.', 'refused', 'PERMISSION_DENIED'],
  [Code.FORBIDDEN, 'no', 'refused', 'PERMISSION_DENIED'],
  [Code.FORBIDDEN, 'no writable queue', 'refused', 'BROKER_ERROR'],
  [Code.TOPIC_NOT_FOUND, 'no route', 'refused', 'TOPIC_NOT_FOUND'],
  [Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, 'type', 'refused', 'TOPIC_MISMATCH'],
  [Code.MESSAGE_BODY_TOO_LARGE, 'size', 'refused', 'BAD_INPUT'],
  [Code.REQUEST_TIMEOUT, 'late', 'uncertain', 'BROKER_ERROR'],
  [Code.PROXY_TIMEOUT, 'late', 'uncertain', 'BROKER_UNREACHABLE'],
  [Code.INTERNAL_SERVER_ERROR, 'oops', 'uncertain', 'BROKER_ERROR'],
  [Code.MASTER_PERSISTENCE_TIMEOUT, 'flush', 'unsafe', 'BROKER_ERROR'],
  [Code.SLAVE_PERSISTENCE_TIMEOUT, 'replica', 'unsafe', 'BROKER_ERROR'],
  [Code.HA_NOT_AVAILABLE, 'replica', 'unsafe', 'BROKER_ERROR'],
] as const)('status %i %s is %s, after one attempt', async ([status, remark, kind, code], context) => {
  const { producer, seen } = await fakeProxy(context, {
    SendMessage: ({ reply }) => reply(answer(status, remark)),
  });
  const result = await sendHalf(producer, outgoing('Orders'));
  expect(result).toMatchObject({ kind, error: { code } });
  if (result.kind === 'unsafe') expect(result.handle.alive).toBe(false);
  expect(seen('SendMessage')).toHaveLength(1);
});

test.for([
  ['no status', ({ reply }) => reply(new service.SendMessageResponse()), 'PROTOCOL_ERROR'],
  [
    'other bytes',
    ({ reply }) => reply({ serializeBinary: () => Buffer.from('0aff', 'hex') }),
    'PROTOCOL_ERROR',
  ],
  ['a reset', ({ stream }) => stream.close(2), 'BROKER_UNREACHABLE'],
  ['a closed connection', ({ stream }) => stream.session.destroy(), 'BROKER_UNREACHABLE'],
] as const)('a half that is answered with %s is uncertain', async ([, SendMessage, code], context) => {
  const { producer } = await fakeProxy(context, { SendMessage });
  expect(await sendHalf(producer, outgoing('Orders'))).toMatchObject({ kind: 'uncertain', error: { code } });
});

test('a topic that was found, but whose type the proxy cannot read, is not called missing', async (context) => {
  const untyped = answer(Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, 'the expected type is UNSPECIFIED');
  const { producer } = await fakeProxy(context, { SendMessage: ({ reply }) => reply(untyped) });
  await producer.queues('Orders');
  const result = await sendHalf(producer, outgoing('Orders'));
  expect(result).toMatchObject({ kind: 'refused', error: { code: 'BROKER_UNREACHABLE' } });
});

test('sending opens no stream for checks', async (context) => {
  const { producer, seen } = await fakeProxy(context);
  await producer.queues('Orders');
  expect(await end(await storeHalf(producer, outgoing('Orders')), 'commit')).toEqual({
    kind: 'acknowledged',
  });
  expect([...seen('Telemetry'), ...seen('Heartbeat')]).toEqual([]);
});

test('a handle sends one request, even if that fails', async (context) => {
  const { producer, seen } = await fakeProxy(context, {
    EndTransaction: ({ reply }) => reply(answer(Code.INTERNAL_SERVER_ERROR)),
  });
  const handle = await storeHalf(producer, outgoing('Orders'));
  expect(await end(handle, 'commit')).toMatchObject({ kind: 'failed', error: { code: 'BROKER_ERROR' } });
  expect(handle.alive).toBe(false);
  expect((await end(handle, 'commit')).kind).toBe('failed');
  expect(seen('EndTransaction')).toHaveLength(1);
});

test('a handle dies when the proxy forgets the half', async (context) => {
  const { producer, seen } = await fakeProxy(context);
  const handle = await storeHalf(producer, outgoing('Orders'));
  const now = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 30_000);
  const ending = end(handle, 'commit');
  now.mockRestore();
  expect((await ending).kind).toBe('failed');
  expect(seen('EndTransaction')).toEqual([]);
});

test.for(['close', 'destroy'] as const)(
  'a handle is not used on the next connection after a %s',
  async (how, context) => {
    const { producer, sessions, seen } = await fakeProxy(context);
    const handle = await storeHalf(producer, outgoing('Orders'));
    sessions[0][how]();
    await expect.poll(() => handle.alive, { timeout: 20_000 }).toBe(false);
    expect((await storeHalf(producer, outgoing('Orders'))).alive).toBe(true);
    expect((await end(handle, 'commit')).kind).toBe('failed');
    expect(seen('EndTransaction')).toEqual([]);
  },
);

test('closing answers every callback once, never during the call, and opens nothing more', async (context) => {
  const { producer, cluster, sessions } = await fakeProxy(context, { SendMessage: () => {} });
  await producer.queues('Orders');
  const results: string[] = [];
  const send = () => producer.sendHalf(outgoing('Orders'), ({ kind }) => results.push(kind));
  send();
  await cluster.close();
  const before = results.length;
  send();
  expect(results).toHaveLength(before);
  await expect.poll(() => results.toSorted()).toEqual(['refused', 'uncertain']);
  expect(sessions).toHaveLength(1);
});

test('a commit whose deadline passes before the session writes it never reaches the proxy', async (context) => {
  const { producer, seen } = await fakeProxy(context);
  const handle = await storeHalf(producer, outgoing('Orders'));
  const endBy = (passed) => new Promise((resolve) => handle.end('commit', resolve, { passed }));
  expect(await endBy(() => true)).toMatchObject({ kind: 'failed', unsent: true });
  expect(handle.alive).toBe(true);

  let late = false;
  const ending = endBy(() => late);
  late = true;
  expect(await ending).toMatchObject({ kind: 'failed' });
  await storeHalf(producer, outgoing('Orders'));
  expect(seen('EndTransaction')).toEqual([]);
});
