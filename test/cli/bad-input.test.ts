import { readdirSync } from 'node:fs';
import { describe, test } from 'vitest';
import { workspace } from '../support/cli.js';

const one = ['send', 'Orders', '--key', 'a', '--body', 'x'];

describe.concurrent('bad input exits 2 before any write or connection', () => {
  test.for([
    [['send', 'Orders', '--key', 'a', '--body', ''], /body of key "a" is empty/],
    [['send', 'Orders', '--count', '1', '--size', '4194305'], /1 to 4194304/],
    [['send', 'Orders', '--key', 'a b', '--body', 'x'], /whitespace/],
    [['send', 'Or ders', '--count', '1'], /not a valid topic name/],
    [[...one, '--group', 'a.b'], /not a valid group name/],
    [[...one, '--property', 'DELAY=3'], /reserved/],
    [[...one, '--script', 'commit,maybe'], /"maybe" is not a decision/],
    [[...one, '--count', '2'], /cannot be used with/],
    [['send', 'Orders'], /nothing to send/],
    [['send', 'Orders', '--interactive'], /needs a terminal/],
    [['check-daemon', '--max-concurrent', '0'], /whole number/],
    [['resolve', 'Orders', 'a'], /needs a decision/],
    [['reconcile', '--since', '30'], /duration/],
    [['reconcile', '--db', 'a.db', '--db', 'b.db', '--query', 'select 1'], /--db is given twice/],
    [[...one, '--key=b'], /--key is given twice/],
    [['sned'], /Did you mean send/],
  ])('%j', async ([args, message], context) => {
    const cli = workspace(context);
    const { code, json, stderr } = await cli.run([...args, '--json']);
    context.expect([code, json.error.message]).toEqual([2, context.expect.stringMatching(message)]);
    context.expect(stderr).toMatch(/^error: .*\nhint: {2}.*\n$/);
    context.expect(readdirSync(cli.dir)).toEqual([]);
  });
});

const SECRET = 'hunter2hunter2';
const url = `postgres://app:${SECRET}@127.0.0.1:1/shop`;

test.concurrent.for([
  [['status', `--secret-key=${SECRET}`]],
  [['status', `-p${SECRET}`]],
  [['status', `--ledgr=${url}`]],
  [[url]],
  [['topic', 'list', '-n', `mysql://app:${SECRET},${SECRET}@db/shop`]],
  [['topic', 'describe', `mysql://app:${SECRET.repeat(9)}@db/shop`]],
  [['send', 'Orders', '--file', url]],
  [['status', '--ledger', url.replace('//', '/')]],
  [['status', '--ledger', `host=db password=${SECRET}`]],
  [['status', '--ledger', `app:${SECRET}@tcp(db:3306)/shop`]],
  [['check-daemon', '--listen', `https://hooks.example.com/services/T1/${SECRET}`]],
  [['topic', 'list', '--access-key', 'app'], { RMQTX_SECRET_KEY_FILE: SECRET }],
  [['topic', 'list', '--tls-cert', '/dev/null', '--tls-key', SECRET]],
  [['topic', 'list', '-o', SECRET], { RMQTX_SECRET_KEY: SECRET }],
])('a misplaced secret is not printed: %j', async ([args, env], context) => {
  const { code, stdout, stderr } = await workspace(context).run([...args, '--json'], { env });
  context.expect(code).toBe(2);
  context.expect(stdout + stderr).not.toContain('hunter');
});
