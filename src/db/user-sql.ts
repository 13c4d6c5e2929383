import { at, quote, RmqtxError } from '../model/errors.js';
import type { Database, Dialect, UserStatement, Value } from './database.js';

const STANDARD_COMMENT = String.raw`--[^\n]*|/\*[\s\S]*?\*/`;
const COMMENT: Readonly<Record<Dialect['name'], string>> = {
  sqlite: STANDARD_COMMENT,
  postgres: STANDARD_COMMENT,
  // The server runs what stands between /*! and */.
  mysql: String.raw`--(?=\s)[^\n]*|#[^\n]*|/\*(?!M?!)[\s\S]*?\*/`,
};
const BACKSLASH_QUOTED = String.raw`'(?:[^'\\]|\\[\s\S])*'`;

/** Text in which `:` and `;` mean nothing. */
const OPAQUE: Readonly<Record<Dialect['name'], string>> = {
  sqlite: String.raw`'[^']*'|"[^"]*"|\x60[^\x60]*\x60|\[[^\]]*\]`,
  postgres: String.raw`\b[eE]${BACKSLASH_QUOTED}|'[^']*'|"[^"]*"|\$(?<tag>\w*)\$[\s\S]*?\$\k<tag>\$|::`,
  mysql: String.raw`${BACKSLASH_QUOTED}|"(?:[^"\\]|\\[\s\S])*"|\x60[^\x60]*\x60`,
};

/** A colon straight after a name or number is an array slice, as in `a[1:n]`. */
const PARAMETER = String.raw`(?<![\p{L}\p{N}_]):(?<name>[\p{L}_][\p{L}\p{N}_]*)`;

const tokens: Partial<Record<Dialect['name'], RegExp>> = {};

function tokensOf(dialect: Dialect['name']): RegExp {
  tokens[dialect] ??= new RegExp(
    `(?<comment>${COMMENT[dialect]})|${OPAQUE[dialect]}|${PARAMETER}|(?<end>;|$)`,
    'gu',
  );
  return tokens[dialect];
}

/** Cuts SQL at its semicolons. `text` is each part as written, and `code` the same without comments. */
export function splitSql(sql: string, dialect: Dialect['name']): { text: string; code: string }[] {
  if (!/;|--|#|\/\*/.test(sql)) return [{ text: sql, code: sql.trim() }];
  const parts = [];
  let code = '';
  let start = 0;
  let read = 0;
  for (const { 0: token, index, groups = {} } of sql.matchAll(tokensOf(dialect))) {
    if (groups.comment === undefined && groups.end === undefined) continue;
    code += `${sql.slice(read, index)} `;
    read = index + token.length;
    if (groups.end === undefined) continue;
    parts.push({ text: sql.slice(start, index), code: code.trim() });
    code = '';
    start = read;
  }
  return parts;
}

/** Splits the user's SQL into statements, and cuts each at its `:name` parameters. */
export function parseUserSql(text: string, dialect: Dialect['name']): UserStatement[] {
  const statements: UserStatement[] = [];
  let pieces: string[] = [];
  let names: string[] = [];
  let piece = '';
  let read = 0;
  for (const match of text.matchAll(tokensOf(dialect))) {
    const { comment, name, end } = match.groups as Record<string, string | undefined>;
    piece += text.slice(read, match.index);
    read = match.index + match[0].length;
    if (name === undefined && end === undefined) {
      piece += comment === undefined ? match[0] : ' ';
      continue;
    }
    pieces.push(pieces.length === 0 ? piece.trimStart() : piece);
    piece = '';
    if (name !== undefined) {
      names.push(name);
      continue;
    }
    if (names.length > 0 || pieces[0] !== '') statements.push({ pieces, names });
    pieces = [];
    names = [];
  }
  return statements;
}

const ALLOWED = {
  // Transaction control would part the work from its decision, and on MySQL so would DDL.
  change: {
    verbs: /^\(*\s*(insert|update|delete|replace|merge|select|with)\b/i,
    list: 'INSERT, UPDATE, DELETE or SELECT',
  },
  query: { verbs: /^\(*\s*(select|with)\b/i, list: 'a single SELECT' },
};

export function requireAllowed(
  place: string,
  { pieces: [start = ''] }: UserStatement,
  kind: keyof typeof ALLOWED,
): void {
  const { verbs, list } = ALLOWED[kind];
  if (verbs.test(start)) return;
  throw new RmqtxError('BAD_INPUT', `${place}: ${quote(start.trim())} cannot run here`, {
    hint: `write ${list}; rmqtx owns the transaction, and tables must exist beforehand`,
  });
}

/** Parses the SQL given with `flag`, and has the database check it, before anything else happens. */
export async function prepareUserSql(
  db: Database,
  flag: string,
  text: string,
  kind: keyof typeof ALLOWED,
): Promise<UserStatement[]> {
  const statements = parseUserSql(text, db.dialect.name);
  const { list } = ALLOWED[kind];
  if (statements.length === 0 || (kind === 'query' && statements.length > 1)) {
    throw new RmqtxError('BAD_INPUT', `${flag} holds ${statements.length} statements`, {
      hint: `write ${list}`,
    });
  }
  for (const [index, statement] of statements.entries()) {
    const place = statements.length > 1 ? `${flag}, statement ${index + 1}` : flag;
    requireAllowed(place, statement, kind);
    await db.prepare(statement).catch((error: unknown) => Promise.reject(at(place, error)));
  }
  return statements;
}

/** The values for a statement's parameters. `lookUp` returns undefined for a name that it doesn't know. */
export function bindUserSql(statement: UserStatement, lookUp: (name: string) => Value | undefined): Value[] {
  return statement.names.map((name) => {
    const value = lookUp(name);
    if (value !== undefined) return value;
    throw new RmqtxError('BAD_INPUT', `the SQL uses :${name}, which has no value here`, {
      hint: 'check its spelling against the names that this command binds',
    });
  });
}
