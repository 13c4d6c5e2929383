import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { BIN, workspace } from '../support/cli.js';
import { uniqueTopic } from '../support/cluster.js';
import { FIXTURES } from '../support/shop.js';

test.concurrent('the walkthrough does what it says', async (context) => {
  const cli = workspace(context);
  mkdirSync(cli.path('bin'));
  symlinkSync(BIN, cli.path('bin/rmqtx'));
  const suffix = uniqueTopic('');
  const renamed = (text) => text.replace(/\b(Orders|OrderEvents)\b/g, `$1${suffix}`);
  for (const name of readdirSync(FIXTURES)) {
    cli.write(`fixtures/orders/${name}`, renamed(readFileSync(FIXTURES + name, 'utf8')));
  }
  symlinkSync(fileURLToPath(new URL('../../node_modules', import.meta.url)), cli.path('node_modules'));
  cli.write('package.json', '{"type":"module"}');
  const page = readFileSync(new URL('../../docs/orders-walkthrough.md', import.meta.url), 'utf8');
  // A command, with the exit code in its comment, and then the lines that it prints.
  const steps = [...renamed(page).matchAll(/^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)/gm)];
  expect(steps.length).toBeGreaterThan(15);
  const env = { PATH: `${cli.path('bin')}:${process.env.PATH}` };
  for (const [, command, output] of steps) {
    const { code, stdout, stderr } = await cli.spawn('sh', ['-c', command], { env, stdin: '' }).exit;
    expect(code, `${command}\n${stdout}${stderr}`).toBe(Number(/# exits (\d)/.exec(command)?.[1] ?? 0));
    if (output !== '') expect(stdout, command).toBe(output);
  }
});
