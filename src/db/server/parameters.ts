import { readFileSync } from 'node:fs';
import { quote, RmqtxError } from '../../model/errors.js';

export interface ServerTls {
  readonly ca: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
  readonly verify: 'name' | 'chain' | 'nothing';
  /** Whether a server without TLS will do. */
  readonly optional: boolean;
}

type Scheme = 'postgres' | 'mysql';

const COMMON = ['user', 'password', 'host', 'sslmode', 'sslrootcert', 'sslcert', 'sslkey'];
const OURS: Readonly<Record<Scheme, readonly string[]>> = {
  postgres: [...COMMON, 'options', 'application_name', 'search_path', 'channel_binding'],
  mysql: [...COMMON, 'allowPublicKeyRetrieval'],
};

/** How other tools spell ours. Like every name below, without case, - and _. */
const ALIASES: Readonly<Record<string, string>> = {
  ssl: 'sslmode',
  tls: 'sslmode',
  sslca: 'sslrootcert',
  serversslcert: 'sslrootcert',
  socket: 'host',
  socketpath: 'host',
  unixsocket: 'host',
  username: 'user',
  currentschema: 'search_path',
};

/** What `sslModeFrom` reads. */
const TLS_SWITCHES = [
  'usessl',
  'requiressl',
  'verifyservercertificate',
  'trustservercertificate',
  'sslaccept',
  'sslfactory',
];

/** Settings of another client's pool, caches, timeouts and type conversions, which say nothing about the server. */
const IGNORED = new RegExp(
  `^(${[
    '.*(timeout|cache|prepstmt|keepalive|reconnect|batched|timezone|encoding).*|pool.*|(max|min)?pool(size|conns)',
    'connectionlimit|pgbouncer|supa|workaround|uselibpqcompat|targetsessionattrs|targetservertype|loadbalancehosts',
    'useunicode|charset|charactersetresults|(connection)?collation|parsetime|loc|zerodatetimebehavior|stringtype',
    'tinyint1isbit|transformedbitisboolean|yearisdatetype|preserveinstants|sendfractionalseconds|jdbccomplianttruncation',
    'uselegacydatetimecode|useoldaliasmetadatabehavior|useaffectedrows|useinformationschema|usecursorfetch|usecompression',
    'uselocal(session|transaction)state|elidesetautocommits|maintaintimestats|failoverreadonly|remarks(reporting)?',
    'null(catalog|database)meanscurrent|nullnamepatternmatchesall|databaseterm|createdatabaseifnotexist|permitmysqlscheme',
    'allowmultiqueries|multi(ple)?statements|allow(url|load)(in)?localinfile|autodeserialize|maxallowedpacket|tcpnodelay',
    'preparethreshold|preferquerymode|default(row)?fetchsize|binarytransfer|assumeminserverversion|loggerlevel|useconfigs',
    'supportbignumbers|bignumberstrings|datestrings|serverversion|sslnegotiation|(enabledtlsprotocol|tlsversion)s',
  ].join('|')})$`,
);

export function refuseUrl(problem: string, hint: string): never {
  throw new RmqtxError('USAGE', `the database URL ${problem}`, { hint });
}

function folded(word: string): string {
  return word.toLowerCase().replace(/[-_]/g, '');
}

/** A URL's parameters under our names, whichever tool it was written for. */
export function readParameters(
  scheme: Scheme,
  pairs: readonly [name: string, value: string][],
): Map<string, string> {
  const parameters = new Map<string, string>();
  const switches = new Map<string, string>();
  for (const [index, [given, value]] of pairs.entries()) {
    const word = folded(given);
    const name = OURS[scheme].find((each) => folded(each) === word || each === ALIASES[word]);
    if (name !== undefined) parameters.set(name, value);
    else if (word === 'schema' && scheme === 'postgres')
      parameters.set('search_path', `"${value.replaceAll('"', '""')}"`);
    else if (TLS_SWITCHES.includes(word)) switches.set(word, folded(value));
    else if (!IGNORED.test(word) && !(word === 'gssencmode' && value !== 'require')) {
      // Ignoring a misspelt sslmode would send the password in the clear.
      const inPassword = folded(pairs[index - 1]?.[0] ?? '') === 'password';
      refuseUrl(
        inPassword
          ? 'has an unknown parameter right after password'
          : `has the unknown parameter ${quote(given)}`,
        `${inPassword ? 'write a & in the password as %26, or ' : ''}remove it; rmqtx reads ${OURS[scheme].join(', ')}`,
      );
    }
  }
  const sslMode = sslModeFrom(switches, parameters.get('sslmode'));
  if (sslMode !== undefined) parameters.set('sslmode', sslMode);
  // A pooler refuses `options`, so each transaction sets the search path.
  const options = parameters
    .get('options')
    ?.replace(/(?:^|\s)(?:-c\s*|--)search_path=([^\s\\]+)(?=\s|$)/, (_, path) => {
      parameters.set('search_path', path);
      return '';
    });
  if (options !== undefined) parameters.set('options', options.trim());
  return parameters;
}

/** JDBC and Prisma ask for TLS, and for its checks, with switches of their own. */
function sslModeFrom(switches: ReadonlyMap<string, string>, given: string | undefined): string | undefined {
  const says = (name: string, value: RegExp): boolean => value.test(switches.get(name) ?? '');
  const [yes, no] = [/^(true|yes|1)$/, /^(false|no|0)$/];
  const verified = says('verifyservercertificate', yes) || says('sslaccept', /^strict$/);
  const unverified =
    says('verifyservercertificate', no) ||
    says('trustservercertificate', yes) ||
    says('sslaccept', /^acceptinvalidcerts$/) ||
    says('sslfactory', /nonvalidatingfactory$/);
  let mode = given;
  if (says('usessl', no)) mode ??= 'disable';
  if (verified || says('requiressl', yes)) mode ??= 'require';
  if (switches.has('usessl') || switches.has('sslaccept')) mode ??= 'prefer';
  if (verified && /^prefer/i.test(mode ?? '')) return 'require';
  return unverified && /^(required?|true)$/i.test(mode ?? '') ? 'no-verify' : mode;
}

const MODES: readonly [RegExp, Pick<ServerTls, 'verify' | 'optional'> | undefined][] = [
  [/^(disabled?|false|0)$/, undefined],
  [
    /^(required?|true|1|verify(full|identity)|\{"rejectunauthorized": ?true\})$/,
    { verify: 'name', optional: false },
  ],
  [/^verifyca$/, { verify: 'chain', optional: false }],
  [/^(noverify|skipverify|trust|\{"rejectunauthorized": ?false\})$/, { verify: 'nothing', optional: false }],
  [/^(prefer(red)?|allow)$/, { verify: 'nothing', optional: true }],
];

export function tlsOf(parameters: ReadonlyMap<string, string>): ServerTls | undefined {
  const files = ['sslrootcert', 'sslcert', 'sslkey'];
  const implied = files.some((name) => parameters.has(name)) ? 'require' : 'disable';
  const [, mode] =
    MODES.find(([pattern]) => pattern.test(folded(parameters.get('sslmode') ?? implied))) ??
    refuseUrl(
      'has an sslmode that rmqtx does not know',
      'use verify-full, verify-ca, no-verify, prefer or disable',
    );
  if (mode === undefined) return undefined;
  const [root, cert, key] = files.map((name) => {
    const path = parameters.get(name);
    try {
      return path === undefined || path === 'system' ? undefined : readFileSync(path, 'utf8');
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      return refuseUrl(`has an ${name} file that cannot be read (${code})`, 'check its path and permissions');
    }
  });
  // Prisma gives the CA as sslcert. A client's certificate would come with its key.
  const tls = key === undefined ? { ca: root ?? cert, cert: undefined, key } : { ca: root, cert, key };
  if (mode.verify === 'chain' && tls.ca === undefined) {
    refuseUrl('asks for verify-ca, which any public certificate would pass', 'add sslrootcert=FILE');
  }
  // Whoever names a CA means it to be used.
  return { ...tls, ...(mode.optional && tls.ca !== undefined ? { verify: 'name', optional: false } : mode) };
}
