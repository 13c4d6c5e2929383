import { test } from 'vitest';
import { workspace } from '../support/cli.js';
import { shared } from '../support/cluster.js';

test.concurrent('the windows that are named run, over gRPC too', async (context) => {
  const args = ['drill', 'half-uncertain', '--endpoints', shared.endpoints, '-o', 'csv'];
  const { stdout } = await workspace(context).ok(args);
  context
    .expect(stdout.trim().split('\n'))
    .toEqual([
      context.expect.stringContaining('name,passed,'),
      context.expect.stringContaining('half-uncertain,true,'),
    ]);
});

test.concurrent('an unknown window lists the known ones', async (context) => {
  const { code, stderr } = await workspace(context).run(['drill', 'uncertain']);
  context.expect([code, stderr]).toEqual([2, context.expect.stringContaining('half-uncertain')]);
});
