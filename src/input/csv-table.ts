import { quote } from '../model/errors.js';
import { foldName, Header, type Row, refuse, refuseRepeatedName } from './row.js';

// The longest escape in JSON text is \u0000.
const MAX_ESCAPE_CHARS = 6;
const TOTALS = ['total', 'totals', 'subtotal', 'sum', '合计', '总计', '小计', '合計'].flatMap((word) => [
  word,
  `${word}:`,
  `${word}：`,
]);
const OWN_COLUMNS: readonly string[] = ['key', 'tag', 'decision', 'properties'];
const NEEDS_ESCAPE = /["\\\p{Cc}]/u;

/** Fits the cells of each line to the header. */
export class CsvTable {
  readonly header: Header;
  /** Per column, the JSON text that comes before its value. Empty for a column with no name. */
  readonly labels: readonly string[];
  readonly labelChars: number;
  private readonly folded: readonly string[];
  private readonly suspectKeys: ReadonlySet<string>;
  private readonly hasGaps: boolean;
  private empty = true;

  constructor(
    cells: readonly string[],
    keyColumn: string,
    private readonly separator: string,
  ) {
    const names = cells.slice(0, cells.findLastIndex((name) => name !== '') + 1);
    this.folded = names.map(foldName);
    this.suspectKeys = new Set([...this.folded, ...TOTALS]);
    this.hasGaps = names.includes('');
    const seen = new Set<string>();
    this.header = new Header(names, keyColumn);
    this.labels = this.folded.map((name, index) => {
      if (name === '') return '';
      if (seen.has(name)) refuseRepeatedName(name);
      seen.add(name);
      return `${seen.size === 1 ? '{' : '",'}${JSON.stringify(this.labelAt(index))}:"`;
    });
    this.labelChars = this.labels.join('').length + 2;
  }

  /** Consumers depend on the user's own names, such as `orderId`. The columns that rmqtx names have no case. */
  private labelAt(index: number): string {
    const folded = this.folded[index] as string;
    return OWN_COLUMNS.includes(folded) ? folded : (this.header.names[index] as string);
  }

  /** Undefined for a line that holds no data. */
  rowOf(cells: string[], line: number): Row | undefined {
    const { key, names } = this.header;
    const keyCell = cells[key] ?? '';
    if (keyCell === '' && cells.every((cell) => cell.trim() === '')) return undefined;
    if (this.empty && cells.every((cell) => /^(?::?---[-+:]*)?$/.test(cell))) return undefined;
    this.empty = false;
    const folded = keyCell.toLowerCase();
    if (this.suspectKeys.has(folded) && this.isRepeatedHeader(cells, folded)) return undefined;
    if (cells.length !== names.length || this.hasGaps) this.expectFit(cells);
    // Exports write ="007" so that a spreadsheet keeps the zeros.
    if (keyCell.charCodeAt(0) === 0x3d && /^="\d+"$/.test(keyCell)) cells[key] = keyCell.slice(2, -1);
    return new CsvRow(this, cells, line);
  }

  /** Files that were joined with cat have a header each. Other lines that may not be data are refused. */
  private isRepeatedHeader(cells: readonly string[], key: string): boolean {
    const names = this.folded;
    const found = cells.map(foldName);
    if (names.length > 1 && names.every((name, index) => found[index] === name)) return true;
    const isHeader = found.includes(names[this.header.key] as string);
    if (!isHeader && !TOTALS.includes(key)) return false;
    refuse(
      `the row with key ${quote(key)} looks like ${isHeader ? 'another header' : 'a total'}`,
      'remove the line; if this really is a key, write the file as JSON Lines',
    );
  }

  private expectFit(cells: readonly string[]): void {
    const { names, body } = this.header;
    const counts = `the row has ${cells.length} ${cells.length === 1 ? 'cell' : 'cells'} and the header has ${names.length}`;
    // A row that was cut short may have lost its "rollback".
    if (cells.length < names.length) {
      refuse(
        counts,
        `give every column a cell, separated by ${quote(this.separator)}, and remove notes and totals`,
      );
    }
    cells.forEach((cell, index) => {
      if (cell === '') return;
      if (index >= names.length)
        refuse(counts, `put quotes around a cell that holds ${quote(this.separator)}`);
      if (names[index] === '' && body < 0) {
        refuse(
          `column ${index + 1} holds ${quote(cell)} but has no name`,
          'name it in the header, or remove it',
        );
      }
    });
  }
}

class CsvRow implements Row {
  readonly header: Header;

  constructor(
    private readonly table: CsvTable,
    private readonly cells: readonly string[],
    readonly line: number,
  ) {
    this.header = table.header;
  }

  get maxJsonLength(): number {
    return this.cells.reduce((sum, cell) => sum + cell.length * MAX_ESCAPE_CHARS, this.table.labelChars);
  }

  cell(index: number): string | null {
    return index < 0 ? null : (this.cells[index] as string);
  }

  asJson(): string {
    const { labels } = this.table;
    let json = '';
    for (let index = 0; index < labels.length; index++) {
      if (labels[index] === '') continue;
      const cell = this.cells[index] as string;
      const value = index === this.header.decision ? foldName(cell) : cell;
      json += labels[index] + (NEEDS_ESCAPE.test(value) ? JSON.stringify(value).slice(1, -1) : value);
    }
    return `${json}"}`;
  }
}
