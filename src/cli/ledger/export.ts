import type { ExportedEvent } from '../../store/ledger/export.js';
import { printable } from '../../util/text.js';
import { reportFailure } from '../shared/failure.js';
import type { Format } from '../shared/global-options.js';
import { type Cell, cellsOf, write } from '../shared/output.js';
import { RowStream } from '../shared/row-stream.js';

type Column = keyof ExportedEvent;

const COLUMNS: readonly Column[] = ['topic', 'key', 'state', 'decision', 'messageId', 'started', 'changed'];
const PAYLOAD_COLUMNS: readonly Column[] = ['tag', 'properties', 'body', 'bodyEncoding'];
/** A stream can't measure its columns first, so those of unknown width come last. */
const TABLE_WIDTHS: Partial<Record<Column, number>> = { changed: 24, state: 12, topic: 24, key: 24 };

function paddedTable(payloads: boolean): Pick<RowStream<ExportedEvent>, 'print' | 'end'> {
  const columns = [...Object.keys(TABLE_WIDTHS), ...(payloads ? ['body'] : [])] as Column[];
  const line = (cells: readonly Cell[]): string => {
    const padded = columns.map((column, at) =>
      printable(String(cells[at] ?? '')).padEnd(TABLE_WIDTHS[column] ?? 0),
    );
    return `${padded.join('  ').trimEnd()}\n`;
  };
  let head = line(columns);
  const print = async (events: readonly ExportedEvent[]): Promise<void> => {
    await write(head + events.map((event) => line(cellsOf(event, columns))).join(''));
    head = '';
  };
  return { print, end: () => print([]) };
}

/** Prints pages as they come. Nothing is printed before the first read, so a refusal leaves stdout empty. */
export async function printExport(
  format: Format,
  payloads: boolean,
  pages: AsyncIterable<readonly ExportedEvent[]>,
): Promise<void> {
  const columns = payloads ? [...COLUMNS, ...PAYLOAD_COLUMNS] : COLUMNS;
  const stream =
    format === 'table' ? paddedTable(payloads) : new RowStream<ExportedEvent>(format, 'events', columns);
  let first = true;
  try {
    for await (const events of pages) {
      await stream.print(events);
      first = false;
      if (!process.stdout.writable) return;
    }
  } catch (error) {
    if (first) throw error;
    // The JSON document stays open, so that no reader takes a part for the whole.
    return reportFailure(error, false);
  }
  await stream.end();
}
