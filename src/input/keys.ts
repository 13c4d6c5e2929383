import { openBytes } from './bytes.js';
import { type Columns, columnsOf, keyOf, refuse } from './row.js';
import { readRows } from './rows.js';
import { encodingFor } from './text.js';

export interface KeyFileOptions {
  readonly keyColumn?: string;
  readonly encoding?: string;
  readonly signal?: AbortSignal;
  /** Told when a line of a one-column file is taken as its header by its looks, so the user can be told too. */
  readonly onListHeader?: (name: string, line: number) => void;
}

export interface KeyRow {
  readonly key: string;
  readonly line: number;
  readonly columns: Columns;
}

/** The keys of a table or a plain list, repeats included. Other producers made them, so any text is a key. */
export async function* readKeys(
  path: string,
  options: KeyFileOptions = {},
): AsyncIterable<readonly KeyRow[]> {
  const { keyColumn, signal, onListHeader = () => {} } = options;
  const format = { keyColumn, encoding: encodingFor(options.encoding), onListHeader };
  yield* readRows(await openBytes(path, signal), format, (row) => {
    const key = keyOf(row);
    if (key === '') refuse('the key is empty', 'remove the row, or name another column with --key-column');
    return { key, line: row.line, columns: columnsOf(row) };
  });
}
