import type { Socket } from 'node:net';
import { expect, test } from 'vitest';
import { Connection } from '../../../src/broker/remoting/connection.js';
import { RequestTemplate } from '../../../src/broker/remoting/request.js';
import { deadlineIn, systemClock } from '../../../src/util/clock.js';
import { fakeServer } from './wire.js';

async function connected(context) {
  const server = { codes: [] as number[], socket: undefined as Socket | undefined };
  const address = await fakeServer(context, ({ code }, socket) => {
    server.codes.push(code);
    server.socket = socket;
    return {};
  });
  const connection = new Connection(address);
  context.onTestFinished(() => connection.close());
  await connection.request(1);
  const send = (code, sendBy?, body = Buffer.alloc(0)) =>
    new Promise((resolve) => {
      const onFailure = (_error, sent) => resolve(sent ? 'uncertain' : 'unsent');
      const waiter = { sendBy, onReply: () => resolve('answered'), onFailure };
      connection.send(new RequestTemplate(code, {}, [], undefined), [], body, waiter, 60_000);
    });
  return { server, send };
}

test('a request whose deadline passes before the write is dropped, and its neighbours go', async (context) => {
  const { server, send } = await connected(context);
  let late = false;
  const results = [send(2), send(3, { passed: () => late }), send(4, { passed: () => false }), send(5)];
  late = true;
  expect(await Promise.all(results)).toEqual(['answered', 'unsent', 'answered', 'answered']);
  expect(server.codes).toEqual([1, 2, 4, 5]);
});

test('a request with a deadline is not queued behind bytes that the kernel has not taken', async (context) => {
  const { server, send } = await connected(context);
  server.socket.pause();
  let late = false;
  const results = [send(2, undefined, Buffer.alloc(48 * 1024 * 1024)), send(3, { passed: () => late })];
  await systemClock.turn();
  late = true;
  server.socket.resume();
  expect(await Promise.all(results)).toEqual(['answered', 'unsent']);
});

test('a deadline counts a suspend, and outlasts no step back of the wall clock', () => {
  for (const [wallMs, elapsedMs, passed] of [
    [10, 10, false],
    [5000, 10, true],
    [-5000, 5000, true],
  ]) {
    const clock = { ...systemClock, nowMs: () => 0, elapsedMs: () => 0 };
    const deadline = deadlineIn(clock, 4000);
    Object.assign(clock, { nowMs: () => wallMs, elapsedMs: () => elapsedMs });
    expect(deadline.passed()).toBe(passed);
  }
});
