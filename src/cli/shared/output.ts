import { once } from 'node:events';
import { printable } from '../../util/text.js';
import type { Format } from './global-options.js';

export type Cell = string | number | boolean | null | undefined;

/** Writes data to stdout, waiting for a slow reader so that memory stays flat. */
export async function write(text: string): Promise<void> {
  if (process.stdout.write(text) || !process.stdout.writable) return;
  await once(process.stdout, 'drain').catch(() => {});
}

/** A line for the person at the terminal, on stderr. */
export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export async function printTable(head: readonly string[], rows: readonly (readonly Cell[])[]): Promise<void> {
  const { default: Table } = await import('cli-table3');
  const table = new Table({ head: [...head], style: { head: [], border: [], compact: true } });
  for (const row of rows) table.push(row.map((cell) => printable(String(cell ?? ''))));
  await write(`${table.toString()}\n`);
}

export async function csvLines(rows: readonly (readonly Cell[])[]): Promise<string> {
  if (rows.length === 0) return '';
  const { default: Papa } = await import('papaparse');
  // A spreadsheet would run a cell that starts with = + - or @ as a formula.
  return `${Papa.unparse([...rows], { newline: '\n', escapeFormulae: /^[=+\-@\t\r]/ })}\n`;
}

export function jsonLines(rows: readonly object[]): string {
  return rows.map((row) => `${JSON.stringify(row)}\n`).join('');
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
  if (format === 'json') return write(`${JSON.stringify(document)}\n`);
  if (format === 'jsonl') return write(jsonLines(rows));
  const cells = rows.map((row) => cellsOf(row, columns));
  return format === 'csv' ? write(await csvLines([columns, ...cells])) : printTable(columns, cells);
}

/** Prints a result that is one row, with each field as a column. */
export function printRow<Row extends object>(format: Format, row: Row): Promise<void> {
  return printResult(format, row, Object.keys(row) as (keyof Row & string)[], [row]);
}
