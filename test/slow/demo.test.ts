import { readdirSync } from 'node:fs';
import { test } from 'vitest';
import { workspace } from '../support/cli.js';

test('the demo tells its story, passes, and leaves nothing behind', async (context) => {
  const cli = workspace(context);
  const env = { TMPDIR: cli.dir, RMQTX_LEDGER: cli.path('mine.db') };
  const { stdout } = await cli.ok(['demo'], { env });
  context.expect(stdout).toContain('$ rmqtx topic create TransactionSendTestTopic');
  context
    .expect(stdout)
    .toMatch(/killed by SIGKILL[\s\S]*Clean: 5 committed keys delivered[\s\S]*The demo passed/);
  context.expect(readdirSync(cli.dir)).toEqual([]);
});
