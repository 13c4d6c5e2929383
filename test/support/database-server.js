// Plain JavaScript, since the benchmark uses it too.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import {
  chownSync,
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const START_TIMEOUT_MS = 240_000;
const DEBIAN_POSTGRES = '/usr/lib/postgresql';
const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'rmqtx');
const isRoot = process.getuid() === 0;

function find(program, folders) {
  const path = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return [...folders, ...path].map((folder) => join(folder, program)).find(existsSync);
}

const KINDS = {
  postgres: {
    locate() {
      const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).sort((a, b) => b - a) : [];
      const initdb = find(
        'initdb',
        versions.map((version) => join(DEBIAN_POSTGRES, version, 'bin')),
      );
      return initdb && join(dirname(initdb), 'postgres');
    },
    account: unprivileged,
    initialise: (program, home) => [
      join(dirname(program), 'initdb'),
      ['-D', 'data', '-U', 'postgres', '-E', 'UTF8', '--locale=C', '--no-sync'],
      () =>
        writeFileSync(
          join(home, 'data/pg_hba.conf'),
          'local all all trust\nhost all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n',
        ),
    ],
    flags: ({ home, port, durable, tls }) => [
      ...['-D', 'data', '-h', '127.0.0.1', '-p', port, '-k', home, '--max_connections=400'],
      ...(durable ? [] : ['--fsync=off']),
      ...(tls ? ['--ssl=on', `--ssl_cert_file=${home}/cert.pem`, `--ssl_key_file=${home}/key.pem`] : []),
    ],
    url: (port) => `postgres://postgres@127.0.0.1:${port}/postgres`,
    pidFile: 'data/postmaster.pid',
    // Ends every backend at once, with no checkpoint, so the next start is a crash recovery.
    crash: 'QUIT',
  },
  mysql: mysqlFamily(() => {
    const mysqld = find('mysqld', [join(CACHE, 'mysql/bin')]);
    return mysqld && !existsSync(join(dirname(mysqld), 'mariadbd')) ? mysqld : undefined;
  }, ['--mysqlx=OFF']),
  'mysql-5.7': mysqlFamily(
    () => [join(CACHE, 'mysql-5.7/bin/mysqld')].find(existsSync),
    // This build looks for its error messages in the wrong place, and would send only their numbers.
    [`--lc-messages-dir=${join(CACHE, 'mysql-5.7/share/mysql')}`],
  ),
  mariadb: {
    ...mysqlFamily(() => find('mariadbd', [])),
    initialise: (program, home) => [
      find('mariadb-install-db', [dirname(program)]),
      [...mysqlBasics(home), '--auth-root-authentication-method=normal', '--skip-test-db', '--force'],
    ],
  },
  // It stands before the PostgreSQL server of `upstream`, and has two sessions for each database.
  pgbouncer: {
    locate: () => find('pgbouncer', []),
    account: unprivileged,
    initialise: () => ['true', []],
    flags({ home, port, upstream }) {
      const server = new URL(upstream);
      writeFileSync(join(home, 'users'), '"postgres" ""\n');
      const settings = [
        ...['[databases]', `* = host=${server.hostname} port=${server.port}`, '[pgbouncer]'],
        ...['listen_addr = 127.0.0.1', `listen_port = ${port}`, 'unix_socket_dir =', 'pidfile = pid'],
        ...['auth_type = trust', 'auth_file = users', 'pool_mode = transaction', 'default_pool_size = 2'],
        'server_round_robin = 1',
      ];
      writeFileSync(join(home, 'pgbouncer.ini'), `${settings.join('\n')}\n`);
      return ['pgbouncer.ini'];
    },
    url: (port) => KINDS.postgres.url(port),
    pidFile: 'pid',
    crash: 'KILL',
  },
};

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivileged() {
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return isRoot ? { uid: id('-u'), gid: id('-g') } : {};
}

function mysqlFamily(locate, ownFlags = []) {
  const unsynced = ['--innodb-flush-method=nosync', '--skip-innodb-doublewrite'];
  return {
    locate,
    account: () => ({}),
    initialise: (program, home) => [program, [...mysqlBasics(home), '--initialize-insecure', ...unsynced]],
    flags: ({ home, port, durable, tls }) => [
      ...mysqlBasics(home),
      ...['--bind-address=127.0.0.1', `--port=${port}`, `--socket=${home}/socket`, `--pid-file=${home}/pid`],
      '--character-set-server=utf8mb4',
      ...[...ownFlags, '--skip-log-bin', '--performance-schema=OFF', '--max-connections=400'],
      ...(durable ? [] : unsynced),
      ...(tls ? [`--ssl-cert=${home}/cert.pem`, `--ssl-key=${home}/key.pem`] : []),
    ],
    url: (port) => `mysql://root@127.0.0.1:${port}/mysql`,
    pidFile: 'pid',
    crash: 'KILL',
  };
}

function mysqlBasics(home) {
  return ['--no-defaults', `--datadir=${home}/data`, ...(isRoot ? ['--user=root'] : [])];
}

export function isInstalled(kind) {
  return KINDS[kind].locate() !== undefined;
}

/** A connection of the driver's own, which shares no code with rmqtx. `query` gives rows as arrays. */
export async function connectTo(url) {
  if (url.startsWith('postgres')) {
    const client = new (await import('pg')).default.Client(url);
    await client.on('error', () => {}).connect();
    const query = async (text, values) =>
      [await client.query({ text, values, rowMode: 'array' })].flat().at(-1).rows;
    return { native: client, query, close: () => client.end() };
  }
  const connection = await (await import('mysql2/promise')).createConnection({
    uri: url,
    multipleStatements: true,
    supportBigNumbers: true,
    bigNumberStrings: true,
    allowPublicKeyRetrieval: true,
  });
  connection.on('error', () => {});
  const query = async (sql, values) => (await connection.query({ sql, values, rowsAsArray: true }))[0];
  return { native: connection, query, close: () => connection.end() };
}

export async function queryOnce(url, sql) {
  const connection = await connectTo(url);
  try {
    return await connection.query(sql);
  } finally {
    await connection.close();
  }
}

/** Below the ephemeral range, so that no outgoing connection takes it during a restart. */
async function freePort() {
  for (;;) {
    const port = randomInt(11_000, 19_000);
    const probe = createServer().listen(port, '127.0.0.1');
    if (await once(probe, 'listening').catch(() => undefined)) {
      await once(probe.close(), 'close');
      return port;
    }
  }
}

const REAPER = `while kill -0 "$1" && [ -d "$2" ]; do sleep 1; done
[ -f "$2/$3" ] && kill -s "$4" "$(head -n 1 "$2/$3")" && sleep 1
rm -rf "$2" "$2.lock"`;

/**
 * A throwaway server on loopback. It and its files go when the `owner` process does, however that ends.
 * `url` is the administrator's, who has no password. Only a `durable` server syncs its files.
 */
export async function startDatabaseServer(kind, options = {}) {
  const { durable = false, tls, upstream, flags = [], owner = process.pid } = options;
  const plan = KINDS[kind];
  const program = plan.locate();
  if (program === undefined) throw new Error(`${kind} is not installed: run .ci/install-databases`);
  const home = options.home ?? join(tmpdir(), `rmqtx-${kind}-${randomBytes(6).toString('hex')}`);
  mkdirSync(home, { mode: 0o700 });
  const reaper = ['-c', REAPER, 'reaper', owner, home, plan.pidFile, plan.crash];
  spawn('sh', reaper, { detached: true, stdio: 'ignore' }).unref();

  const account = plan.account();
  const files = Object.entries(tls ?? {}).map(([name, text]) => {
    writeFileSync(join(home, `${name}.pem`), text, { mode: 0o600 });
    return join(home, `${name}.pem`);
  });
  if (account.uid !== undefined)
    for (const path of [home, ...files]) chownSync(path, account.uid, account.gid);
  const [command, args, afterwards] = plan.initialise(program, home);
  await promisify(execFile)(command, args, { cwd: home, ...account });
  afterwards?.();

  const port = await freePort();
  const url = plan.url(port);
  let child;
  const start = async () => {
    const log = openSync(join(home, 'log'), 'a');
    const args = [...plan.flags({ home, port, durable, tls, upstream }), ...flags];
    child = spawn(program, args, { cwd: home, ...account, detached: true, stdio: ['ignore', log, log] });
    child.unref();
    closeSync(log);
    const deadlineMs = performance.now() + START_TIMEOUT_MS;
    while (!(await queryOnce(url, 'SELECT 1').catch(() => undefined))) {
      if (!isRunning() || performance.now() > deadlineMs) {
        throw new Error(`${kind} did not start:\n${readFileSync(join(home, 'log'), 'utf8')}`);
      }
      await sleep(100);
    }
  };
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  const kill = async () => {
    if (!isRunning()) return;
    child.ref();
    child.kill(`SIG${plan.crash}`);
    await once(child, 'exit');
    rmSync(join(home, plan.pidFile), { force: true });
  };
  await start();
  return {
    url,
    home,
    address: `127.0.0.1:${port}`,
    start,
    /** A crash. */
    kill,
    async restart() {
      await kill();
      await start();
    },
    async stop() {
      await kill();
      rmSync(home, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
