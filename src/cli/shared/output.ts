import { once } from 'node:events';
import { printable } from '../../util/text.js';
import type { Format } from './global-options.js';
import { withoutSecrets } from './secrets.js';

export type Cell = string | number | boolean | null | undefined;

/** Writes data to stdout, waiting for a slow reader so that memory stays flat. */
export async function write(text: string): Promise<void> {
  if (process.stdout.write(text) || !process.stdout.writable) return;
  await once(process.stdout, 'drain').catch(() => {});
}

/** A line for the person at the terminal, on stderr. */
export function note(line: string): void {
  process.stderr.write(`${printable(withoutSecrets(line))}\n`);
}

/** The terminal's width. A pipe, and a terminal without a size, count as 80 columns. */
export function outputWidth(): number {
  return process.stdout.columns || 80;
}

export async function printTable(head: readonly string[], rows: readonly (readonly Cell[])[]): Promise<void> {
  const { tableText } = await import('./table.js');
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? ''))));
  await write(tableText(head.map(printable), texts, outputWidth()));
}

export async function csvLines(rows: readonly (readonly Cell[])[]): Promise<string> {
  if (rows.length === 0) return '';
  const { default: Papa } = await import('papaparse');
  // CSV has no escapes, so a file or a pipe gets the exact text.
  const shown = (cell: Cell): Cell => (typeof cell === 'string' ? printable(cell) : cell);
  const cells = process.stdout.isTTY ? rows.map((row) => row.map(shown)) : [...rows];
  // A spreadsheet would run a cell that starts with = + - or @ as a formula.
  return `${Papa.unparse(cells, { newline: '\n', escapeFormulae: /^[=+\-@\t\r]/ })}\n`;
}

/** JSON.stringify leaves C1 controls and direction marks as they are. Escaped, they parse to the same text. */
export function jsonText(value: unknown): string {
  return printable(JSON.stringify(value));
}

export function jsonLines(rows: readonly object[]): string {
  return rows.map((row) => `${jsonText(row)}\n`).join('');
}

/** A row's values in the columns' order. One that has parts of its own is written as JSON. */
export function cellsOf<Row extends object>(row: Row, columns: readonly (keyof Row)[]): Cell[] {
  return columns.map((column) => {
    const value = row[column];
    return typeof value === 'object' && value !== null ? JSON.stringify(value) : (value as Cell);
  });
}

/** Prints a small result. `document` is the JSON form, `rows` serve the other formats. */
export async function printResult<Row extends object>(
  format: Format,
  document: object,
  columns: readonly (keyof Row & string)[],
  rows: readonly Row[],
): Promise<void> {
  if (format === 'json') return write(`${jsonText(document)}\n`);
  if (format === 'jsonl') return write(jsonLines(rows));
  const cells = rows.map((row) => cellsOf(row, columns));
  return format === 'csv' ? write(await csvLines([columns, ...cells])) : printTable(columns, cells);
}

/** Prints a result that is one row, with each field as a column. */
export function printRow<Row extends object>(format: Format, row: Row): Promise<void> {
  return printResult(format, row, Object.keys(row) as (keyof Row & string)[], [row]);
}

/** Prints part of a `rmqtx.yaml`, with a line for each topic or group. What is unknown is left out. */
export async function printYaml(config: object): Promise<void> {
  const { Document, isMap, visit } = await import('yaml');
  const document = new Document(config, (_, value) => value ?? undefined);
  visit(document, {
    Map(_, node, path) {
      node.flow = path.filter(isMap).length === 2;
    },
  });
  await write(document.toString({ lineWidth: 0 }));
}
