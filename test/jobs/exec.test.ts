import { expect, test } from 'vitest';
import { decideByCommand, runCommand } from '../../src/jobs/exec.js';

const event = { topic: 'Orders', key: 'order-1', body: Buffer.from('x') };

test('a timeout longer than a timer can hold does not kill the command at once', async () => {
  expect(await runCommand({ line: 'sleep 0.1; exit 7', timeoutMs: 30 * 86_400_000 }, event)).toBe(7);
});

test('only exit 103 rolls back, and the error for exit 1 says so', async () => {
  const decide = (code) => decideByCommand({ line: `exit ${code}`, timeoutMs: 60_000 }, event);
  expect([await decide(0), await decide(103)]).toEqual(['commit', 'rollback']);
  await expect(decide(1)).rejects.toThrow(/exited with 1.*only exit 103 rolls back/);
});
