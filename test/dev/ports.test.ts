import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { MAX_BROKERS, reservePorts } from '../../src/dev/ports.js';

function portsIn(block) {
  const brokers = Array.from({ length: MAX_BROKERS }, (_, index) => block.broker(index));
  const ofBrokers = brokers.flatMap(({ listen, replication }) => [listen, listen - 2, replication]);
  return [block.namesrv, block.grpc, block.proxyRemoting, ...ofBrokers];
}

test('reservations made at once share no port, and stay below the ephemeral range', async ({
  onTestFinished,
}) => {
  // Enough that some are all but sure to try the same block first.
  const blocks = await Promise.all(Array.from({ length: 80 }, () => reservePorts()));
  for (const block of blocks) onTestFinished(() => void block.release());
  const ports = blocks.flatMap(portsIn);
  expect(new Set(ports).size).toBe(ports.length);
  expect(Math.max(...ports)).toBeLessThan(32_768);
});

test('a block in which a stranger listens is passed over', async ({ onTestFinished }) => {
  const other = await reservePorts();
  onTestFinished(() => void other.release());
  const first = await reservePorts(other.namesrv);
  const stranger = createServer().listen(first.broker(0).listen, '127.0.0.1');
  onTestFinished(() => void stranger.close());
  await once(stranger, 'listening');
  first.release();

  const second = await reservePorts(other.namesrv);
  second.release();
  expect(second.namesrv).toBe(other.namesrv);
  expect(portsIn(second)).not.toContain(first.broker(0).listen);
});
