import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { prepareRuntime } from '../../../src/dev/runtime.js';
import { until, workspace } from '../../support/cli.js';
import { uniqueTopic } from '../../support/cluster.js';
import { startProcess } from '../../support/process.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const NOBODY = 65_534;
const stage = mkdtempSync(join(tmpdir(), 'rmqtx-package-'));
const sources = { tarball: '', git: `git+${pathToFileURL(join(stage, 'repo'))}` };
let packed: string[];

async function run(command, args, options = {}) {
  // npm passes its own settings to scripts, and they would steer a nested npm back to this checkout.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix|config_global_prefix)/i.test(name),
  );
  const env = { ...Object.fromEntries(inherited), npm_config_better_sqlite3_local_prebuilds: stage };
  const result = await startProcess(command, args, { env, ...options }).exit;
  expect(result.code, `${command} ${args.join(' ')}\n${result.stdout}\n${result.stderr}`).toBe(0);
  return result;
}

beforeAll(async () => {
  const repo = join(stage, 'repo');
  const tracked = execFileSync('git', ['ls-files', '-z'], { cwd: ROOT })
    .toString()
    .split('\0')
    .filter(Boolean);
  for (const file of tracked) cpSync(join(ROOT, file), join(repo, file));
  const git = ['-c', 'user.name=rmqtx', '-c', 'user.email=rmqtx@example.com', '-c', 'commit.gpgsign=false'];
  for (const args of [
    ['init', '-q'],
    ['add', '-Af'],
    ['commit', '-qm', 'Snapshot'],
  ])
    await run('git', [...git, ...args], { cwd: repo });

  // Where the driver's binary can't be downloaded, each install would compile it for over a minute.
  const driver = join(ROOT, 'node_modules/better-sqlite3');
  const { version } = JSON.parse(readFileSync(join(driver, 'package.json'), 'utf8'));
  const prebuilt = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
  await run('tar', ['-czf', join(stage, prebuilt), 'build/Release/better_sqlite3.node'], { cwd: driver });

  const [pack] = Object.values(
    (await run('npm', ['pack', '--json', '--pack-destination', stage], { cwd: repo })).json,
  );
  sources.tarball = join(stage, pack.filename);
  packed = pack.files.map(({ path }) => path);
}, 600_000);

afterAll(() => rmSync(stage, { recursive: true, force: true }));

test('the package holds only what users need', () => {
  const needed =
    /^(dist\/.*\.(js|d\.ts)|bin\/rmqtx\.js|fixtures\/(deploy\/.*|rmqtx\.schema\.json)|package\.json|README.*\.md|LICENSE)$/;
  expect(packed.filter((path) => !needed.test(path))).toEqual([]);
  expect(packed).toEqual(expect.arrayContaining(['bin/rmqtx.js', 'dist/index.d.ts']));
});

test.for([
  ['tarball', 'globally'],
  ['tarball', 'in a project'],
  ['git', 'globally'],
  ['git', 'in a project'],
])('installed from %s %s, it runs the main job', async ([source, where], context) => {
  const cli = workspace(context);
  const home = cli.path('我的 项目');
  const globally = where === 'globally';
  cli.write('我的 项目/package.json', '{"private":true}');
  const flags = globally ? ['-g', '--install-links', '--prefix', home] : [];
  await run('npm', ['install', '--prefer-offline', ...flags, sources[source]], { cwd: home });

  // As a user who isn't root, and who can't read root's cache of jars.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  const runsDemo = source === 'tarball' && !globally;
  if (runsDemo) cpSync((await prepareRuntime()).lib, join(home, 'rocketmq/lib'), { recursive: true });
  if (user.uid) await run('chown', ['-R', `${NOBODY}:${NOBODY}`, cli.dir]);
  const env = { ...cli.env, HOME: home, XDG_CACHE_HOME: join(home, 'cache'), TMPDIR: home };
  const bin = join(home, globally ? 'bin/rmqtx' : 'node_modules/.bin/rmqtx');
  const rmqtx = (...args) => run(bin, args, { cwd: home, env, ...user });

  const topic = uniqueTopic();
  await rmqtx('topic', 'create', topic);
  await rmqtx('send', topic, '--count', '3', '--script', 'commit,rollback,unknown:commit');
  await rmqtx('check-daemon', '--until-settled');
  const { json } = await until(() => rmqtx('reconcile', '--json'));
  expect(json.counts).toMatchObject({ delivered: 2, 'rolled-back': 1 });
  // Every install has the same files, so one demo shows that they can start a cluster and load gRPC.
  if (!runsDemo) return;
  expect((await rmqtx('demo', '--rocketmq-home', 'rocketmq', '--grpc')).stdout).toContain('The demo passed');
});

test('the example service type-checks against the package, and stores and announces each order once', async (context) => {
  const cli = workspace(context);
  cli.write('package.json', '{"private":true}');
  await run(
    'npm',
    ['install', '--prefer-offline', sources.tarball, '@types/node@20', '@types/better-sqlite3'],
    { cwd: cli.dir },
  );
  cpSync(join(ROOT, 'fixtures/order-service/service.mts'), cli.path('service.mts'));
  const strictly = ['--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node'];
  await run(join(ROOT, 'node_modules/.bin/tsc'), [...strictly, 'service.mts'], { cwd: cli.dir });

  const env = { TOPIC: uniqueTopic(), RMQTX_LEDGER: 'shop.db' };
  const service = cli.spawn(process.execPath, ['service.mjs'], { env });
  const [url] = await service.waitFor(/http:\S+/);
  const statuses = [];
  for (const [id, quantity] of [
    ['a', 2],
    ['a', 2],
    ['b', 0],
  ]) {
    statuses.push((await fetch(url, { method: 'POST', body: JSON.stringify({ id, quantity }) })).status);
  }
  expect(statuses).toEqual([201, 200, 400]);
  expect((await service.kill()).code).toBe(0);
  await until(async () => {
    const { counts } = (await cli.run(['reconcile', '--json'], { env })).json;
    expect(counts).toMatchObject({ delivered: 1, abandoned: 1, phantom: 0 });
    return true;
  });
});
