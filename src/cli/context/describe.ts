import { asRmqtxError } from '../../model/errors.js';
import { reportFailure } from '../shared/failure.js';
import type { Format } from '../shared/global-options.js';
import { printResult } from '../shared/output.js';
import { withoutSecrets } from '../shared/secrets.js';
import type { Saved } from './saved.js';
import { readContext } from './store.js';

const COLUMNS = [
  'name',
  'current',
  'namesrv',
  'cluster',
  'endpoints',
  'accessKey',
  'tls',
  'ledger',
  'ledgerSchema',
  'db',
] as const;

export type ContextRow = Record<(typeof COLUMNS)[number], string | boolean | null>;

/** Only a URL's host and database. It is cut as text, since a parser misplaces a password that isn't escaped. */
function withoutLogin(location: string | undefined): string | null {
  const [, scheme, rest] = /^(.*?:\/\/)(.*)$/s.exec(location ?? '') ?? [];
  if (rest === undefined) return location === undefined ? null : withoutSecrets(location, location);
  const [beforeQuery = ''] = rest.split('?');
  return scheme + beforeQuery.slice(rest.lastIndexOf('@') + 1);
}

/** It holds no secret. */
export function rowOf(name: string, current: string, saved: Saved): ContextRow {
  return {
    name,
    current: name === current,
    namesrv: saved.namesrv ?? null,
    cluster: saved.cluster ?? null,
    endpoints: saved.endpoints ?? null,
    accessKey: saved.accessKey ?? null,
    tls: Boolean(saved.tls || saved.tlsCa || saved.tlsCert),
    ledger: withoutLogin(saved.ledger),
    ledgerSchema: saved.ledgerSchema ?? null,
    db: withoutLogin(saved.db),
  };
}

/** One damaged file doesn't hide the other contexts. */
export function readRow(name: string, current: string): ContextRow {
  try {
    return rowOf(name, current, readContext(name));
  } catch (error) {
    reportFailure(asRmqtxError(error), false);
    return rowOf(name, current, {});
  }
}

export function printRows(format: Format, document: object, rows: readonly ContextRow[]): Promise<void> {
  if (format !== 'table') return printResult(format, document, COLUMNS, rows);
  const used = COLUMNS.filter((column) => rows.some((row) => row[column]));
  const cell = (value: ContextRow['name']): ContextRow['name'] => (value === true ? 'yes' : value || '');
  const shown = rows.map((row) => Object.fromEntries(used.map((column) => [column, cell(row[column])])));
  return printResult(format, document, used, shown);
}
