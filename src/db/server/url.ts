import { userInfo } from 'node:os';
import { dialectAt } from '../dialects.js';
import { readParameters, refuseUrl, type ServerTls, tlsOf } from './parameters.js';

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
  /** Under rmqtx's own names for them. */
  readonly parameters: ReadonlyMap<string, string>;
}

const SERVERS = {
  postgres: {
    port: 5432,
    variables: {
      user: 'PGUSER',
      password: 'PGPASSWORD',
      sslmode: 'PGSSLMODE',
      sslrootcert: 'PGSSLROOTCERT',
      sslcert: 'PGSSLCERT',
      sslkey: 'PGSSLKEY',
    },
  },
  mysql: { port: 3306, variables: { password: 'MYSQL_PWD' } },
};

/** Strict, since a part that took in a piece of a mistyped password would be printed. */
const SHAPE =
  /^[\w:+]+:\/\/(?:(?<user>[^:/?#@]*)(?::(?<password>[^/?#]*))?@)?(?<host>[\w.-]*|\[[\da-f:.]+\])(?::(?<port>\d{1,5}))?(?:\/(?<database>[^/?#@]*))?(?:\?(?<query>.*))?$/i;
const PLAIN_NAME = /^[^:;=&\p{Cc}]*$/u;

function malformed(): never {
  return refuseUrl(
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

/** No error repeats a part of a URL that could belong to its password. */
export function parseServerUrl(url: string, env: NodeJS.ProcessEnv = process.env): ServerAddress {
  const scheme = dialectAt(url).name as keyof typeof SERVERS;
  const { variables, port: defaultPort } = SERVERS[scheme];
  const parts = SHAPE.exec(url)?.groups ?? malformed();

  const parameters = new Map<string, string>();
  const set = (name: string, value: string | undefined): unknown => value && parameters.set(name, value);
  for (const [name, variable] of Object.entries(variables)) set(name, env[variable]);
  for (const name of ['user', 'password', 'host']) set(name, decoded(parts[name]));
  // JDBC has its user and password among the parameters, unencoded. Elsewhere an @ would end a mistyped password.
  if (/[#@]/.test(parts.query ?? '') && (parts.user !== undefined || !/^jdbc:/i.test(url))) malformed();
  const pairs = (parts.query ?? '')
    .split(/&(?:amp;)?/)
    .filter(Boolean)
    .map((pair): [string, string] => {
      const [, name = '', value] = /^([^=]*)=(.*)$/s.exec(pair) ?? malformed();
      return [name, decoded(value)];
    });
  for (const [name, value] of readParameters(scheme, pairs)) set(name, value);

  const host = parameters.get('host') ?? 'localhost';
  const port = Number(parts.port ?? defaultPort);
  const user = parameters.get('user') ?? userInfo().username;
  const password = parameters.get('password') ?? '';
  parameters.delete('password');
  const database = decoded(parts.database);
  const printed = host.startsWith('[') ? [user, database] : [user, database, host];
  if (port < 1 || port > 65_535 || !printed.every((part) => PLAIN_NAME.test(part))) malformed();
  if (database === '') refuseUrl('names no database', `end it with one, as in ${scheme}://user@host/orders`);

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
