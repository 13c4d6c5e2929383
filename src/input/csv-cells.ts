import { quote } from '../model/errors.js';
import { MAX_COLUMNS, MAX_ROW_CHARS, ROW_LIMIT, refuse, refuseWidth } from './row.js';

const QUOTE = 0x22;
const MAX_ROW_LINES = 500_000;
export const QUOTING_HINT = 'close the quote, and write a quote inside a quoted cell twice: "5"" disk"';

/**
 * Splits lines into cells. Space around a cell is padding; space inside its quotes is kept. papaparse can't do
 * that: it doesn't say which cells were quoted, and it splits `a, "b, c"` into three.
 */
export class CellSplitter {
  private cells: string[] = [];
  /** The text so far of a quoted cell that goes on in the next line. */
  private open: string | undefined;
  private chars = 0;
  private lines = 0;

  constructor(readonly separator: string) {}

  get inQuotes(): boolean {
    return this.open !== undefined;
  }

  /** Whether the last line was refused for its number of cells. */
  get isFull(): boolean {
    return this.cells.length === MAX_COLUMNS;
  }

  /** The cells of the row that this line completes, if it does. */
  split(line: string): string[] | undefined {
    let at = 0;
    if (this.open === undefined) {
      this.cells = [];
      this.chars = line.length;
      this.lines = 1;
    } else {
      this.chars += line.length + 1;
      if (this.chars > MAX_ROW_CHARS) refuse(`a quote is not closed within ${ROW_LIMIT}`, QUOTING_HINT);
      if (++this.lines > MAX_ROW_LINES)
        refuse(`a quote is not closed within ${MAX_ROW_LINES} lines`, QUOTING_HINT);
      at = this.quoted(line, 0, this.open);
    }
    while (at >= 0 && at <= line.length) {
      if (this.cells.length === MAX_COLUMNS) refuseWidth('the row', 'cells');
      const end = this.cellEnd(line, at);
      const cell = line.slice(at, end).trim();
      if (cell.charCodeAt(0) === QUOTE) {
        at = this.quoted(line, line.indexOf('"', at) + 1, '');
      } else {
        this.cells.push(cell);
        at = end + 1;
      }
    }
    return at < 0 ? undefined : this.cells;
  }

  private cellEnd(line: string, from: number): number {
    const end = line.indexOf(this.separator, from);
    return end < 0 ? line.length : end;
  }

  /** Returns where the next cell starts, or -1 if the line ends inside the quotes. */
  private quoted(line: string, start: number, before: string): number {
    let text = before;
    let from = start;
    let close = line.indexOf('"', from);
    while (close >= 0 && line.charCodeAt(close + 1) === QUOTE) {
      text += line.slice(from, close + 1);
      from = close + 2;
      close = line.indexOf('"', from);
    }
    if (close < 0) {
      this.open = `${text}${line.slice(from)}\n`;
      return -1;
    }
    this.open = undefined;
    const end = this.cellEnd(line, close + 1);
    const stray = line.slice(close + 1, end).trim();
    if (stray !== '') refuse(`${quote(stray)} follows the closing quote of a cell`, QUOTING_HINT);
    this.cells.push(text + line.slice(from, close));
    return end + 1;
  }
}
