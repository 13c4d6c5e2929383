import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { RmqtxError } from '../../model/errors.js';
import { dialectAt } from '../dialects.js';

export interface ServerTls {
  readonly ca: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
  /** The certificate's chain is always verified. */
  readonly verifyName: boolean;
}

export interface ServerAddress {
  /** The URL without its password and parameters. */
  readonly location: string;
  /** A name, an IP address, or the path of a Unix socket (for PostgreSQL, of its folder). */
  readonly host: string;
  readonly port: number;
  readonly user: string;
  /** A function, so that printing an address can't show it. */
  password(): string;
  readonly passwordVariable: string;
  readonly database: string;
  readonly tls: ServerTls | undefined;
  /** Under the names in `SERVERS`. */
  readonly parameters: ReadonlyMap<string, string>;
}

const COMMON = ['user', 'password', 'host', 'sslmode', 'sslrootcert', 'sslcert', 'sslkey'];
const SERVERS = {
  postgres: {
    port: 5432,
    names: [...COMMON, 'options', 'application_name'],
    variables: {
      user: 'PGUSER',
      password: 'PGPASSWORD',
      sslmode: 'PGSSLMODE',
      sslrootcert: 'PGSSLROOTCERT',
      sslcert: 'PGSSLCERT',
      sslkey: 'PGSSLKEY',
    },
  },
  mysql: { port: 3306, names: [...COMMON, 'allowPublicKeyRetrieval'], variables: { password: 'MYSQL_PWD' } },
};

/** MySQL's own tools and the drivers spell some parameters differently. */
const ALIASES = new Map([
  ['ssl', 'sslmode'],
  ['sslca', 'sslrootcert'],
  ['socket', 'host'],
]);

/** Strict, since a part that took in a piece of a mistyped password would be printed. */
const SHAPE =
  /^\w+:\/\/(?:(?<user>[^:/?#@]*)(?::(?<password>[^/?#]*))?@)?(?<host>[\w.-]*|\[[\da-f:.]+\])(?::(?<port>\d{1,5}))?(?:\/(?<database>[^/?#@]*))?(?:\?(?<query>[^#@]*))?$/i;
const PLAIN_NAME = /^[^:;=&\p{Cc}]*$/u;

function refuse(problem: string, hint: string): never {
  throw new RmqtxError('USAGE', `the database URL ${problem}`, { hint });
}

function malformed(): never {
  return refuse(
    'is malformed',
    'write scheme://user:password@host:port/database, and percent-encode / ? # @ and % in the password, or put it in PGPASSWORD or MYSQL_PWD',
  );
}

function decoded(text = ''): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return malformed();
  }
}

function folded(word: string): string {
  return word.toLowerCase().replace(/[-_]/g, '');
}

/** No error repeats any part of a URL that it refuses. */
export function parseServerUrl(url: string, env: NodeJS.ProcessEnv = process.env): ServerAddress {
  const scheme = dialectAt(url).name as keyof typeof SERVERS;
  const { names, variables, port: defaultPort } = SERVERS[scheme];
  const parts = SHAPE.exec(url)?.groups ?? malformed();

  const parameters = new Map<string, string>();
  const set = (name: string, value: string | undefined): unknown => value && parameters.set(name, value);
  for (const [name, variable] of Object.entries(variables)) set(name, env[variable]);
  for (const name of ['user', 'password', 'host']) set(name, decoded(parts[name]));
  for (const pair of parts.query ? parts.query.split('&') : []) {
    const [, given = '', value] = /^([^=]*)=(.*)$/s.exec(pair) ?? malformed();
    const name = ALIASES.get(folded(given)) ?? names.find((each) => folded(each) === folded(given));
    // Ignoring a misspelt sslmode would send the password in the clear.
    set(name ?? refuse('has an unknown parameter', `use only ${names.join(', ')}`), decoded(value));
  }

  const host = parameters.get('host') ?? 'localhost';
  const port = Number(parts.port ?? defaultPort);
  const user = parameters.get('user') ?? userInfo().username;
  const password = parameters.get('password') ?? '';
  parameters.delete('password');
  const database = decoded(parts.database);
  const printed = host.startsWith('[') ? [user, database] : [user, database, host];
  if (port < 1 || port > 65_535 || !printed.every((part) => PLAIN_NAME.test(part))) malformed();
  if (database === '') refuse('names no database', `end it with one, as in ${scheme}://user@host/orders`);

  const [name, path] = [user, database].map(encodeURIComponent);
  return {
    location: host.startsWith('/')
      ? `${scheme}://${name}@/${path}?host=${host}`
      : `${scheme}://${name}@${host}:${port}/${path}`,
    host: host.replace(/^\[|\]$/g, ''),
    port,
    user,
    password: () => password,
    passwordVariable: variables.password,
    database,
    tls: tlsOf(parameters),
    parameters,
  };
}

function tlsOf(parameters: ReadonlyMap<string, string>): ServerTls | undefined {
  const files = ['sslrootcert', 'sslcert', 'sslkey'];
  const implied = files.some((name) => parameters.has(name)) ? 'require' : 'disable';
  const mode = folded(parameters.get('sslmode') ?? implied);
  if (/^(disabled?|false)$/.test(mode)) return undefined;
  if (!/^(required?|true|verify(full|identity|ca))$/.test(mode)) {
    refuse(
      'asks for an sslmode that rmqtx does not offer',
      'TLS is verified or off: use sslmode=verify-full, verify-ca or disable',
    );
  }
  const [ca, cert, key] = files.map((name) => {
    const path = parameters.get(name);
    try {
      return path === undefined || path === 'system' ? undefined : readFileSync(path, 'utf8');
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      return refuse(`has an ${name} file that cannot be read (${code})`, 'check its path and permissions');
    }
  });
  if (mode === 'verifyca' && ca === undefined) {
    refuse('asks for verify-ca, which any public certificate would pass', 'add sslrootcert=FILE');
  }
  return { ca, cert, key, verifyName: mode !== 'verifyca' };
}
