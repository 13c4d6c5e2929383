import { quote } from '../model/errors.js';
import { BillSplitter } from './bills.js';
import { CellSplitter, QUOTING_HINT } from './csv-cells.js';
import {
  continuesData,
  declaredSeparator,
  filled,
  hasColumn,
  listHeaderIndex,
  type Reading,
  readingsOf,
} from './csv-header.js';
import { CsvTable } from './csv-table.js';
import { LineParser, MAX_ROW_CHARS, type ParserOptions, type Row, refuse, refuseMissingKey } from './row.js';

const HEADER_WITHIN_LINES = 30;

interface TopLine {
  readonly text: string;
  readonly line: number;
  readonly reading: Reading;
}

/** The header is the first line that names the key column. Lines above it are a title. */
export class CsvParser extends LineParser {
  private readonly keyColumn: string;
  private readonly top: TopLine[] = [];
  private topChars = 0;
  private declared: string | undefined;
  private splitter = new CellSplitter(',');
  private body: { readonly lines: BillSplitter; readonly table: CsvTable } | undefined;

  constructor(
    firstLine: number,
    private readonly options: ParserOptions,
    private readonly emit: (row: Row) => void,
  ) {
    super(firstLine);
    this.keyColumn = options.keyColumn ?? 'key';
  }

  protected take(text: string): boolean {
    if (this.body === undefined) {
      this.seekHeader(text);
      return false;
    }
    const cells = this.body.lines.split(text);
    if (cells === undefined) return true;
    const row = this.body.table.rowOf(cells, this.line);
    if (row !== undefined) this.emit(row);
    return false;
  }

  override end(): void {
    super.end();
    if (this.body === undefined && this.top.length > 0) this.readAsList();
    if (this.splitter.inQuotes) refuse('a quote is never closed', QUOTING_HINT);
  }

  private seekHeader(text: string): void {
    const declared = this.top.length === 0 ? declaredSeparator(text) : undefined;
    if (declared !== undefined) {
      this.declared = declared;
      return;
    }
    if (/^[\s,;|"]*$/.test(text)) return;
    if (/^\s*(?:\[?\s*\{\s*"|[[{]\s*$)/.test(text.slice(0, 100)) && this.top.length > 0) {
      refuse('JSON starts here, below text that is not JSON', 'remove the lines above it');
    }
    const readings = readingsOf(text, this.declared);
    const header = [...this.wrappedReadings(text), ...readings].find((reading) =>
      hasColumn(reading, this.keyColumn),
    );
    const above = this.top.map(({ reading }) => reading);
    if (header !== undefined && !continuesData(header, above)) {
      this.start(header);
      return;
    }
    this.top.push({ text, line: this.line, reading: readings[0] ?? { separator: ',', names: [text] } });
    this.topChars += text.length;
    if (this.top.length === HEADER_WITHIN_LINES || this.topChars > MAX_ROW_CHARS) this.readAsList();
  }

  /** A name that wraps in a spreadsheet's cell spreads the header over several lines. */
  private wrappedReadings(text: string): Reading[] {
    const lines = this.top.map((top) => top.text);
    const start = lines.findIndex((line) => line.split('"', 1000).length % 2 === 0);
    if (start < 0) return [];
    const closed = readingsOf(lines[start] as string, this.declared).map(({ separator }) => separator);
    const joined = readingsOf([...lines.slice(start), text].join('\n'), this.declared);
    return joined.filter(({ separator }) => !closed.includes(separator));
  }

  private start({ separator, names }: Reading, keyColumn = this.keyColumn): void {
    this.splitter = new CellSplitter(separator);
    const table = new CsvTable(names, keyColumn, separator);
    const hasComments = this.top[0]?.text.startsWith('#') === true;
    const { header } = table;
    this.body = {
      table,
      lines: new BillSplitter(this.splitter, header.names.length, header.key, hasComments),
    };
  }

  private readAsList(): void {
    const { keyColumn, onListHeader } = this.options;
    const top = this.top.filter(({ text }) => !/^#+(?:\s|---)/.test(text));
    const values = top.map(({ reading }) => filled(reading).join(reading.separator));
    const index = listHeaderIndex(values);
    const rows = top.slice((index ?? -1) + 1);
    const wide = top.slice(Math.max(index ?? 0, 0)).some(({ reading }) => filled(reading).length > 1);
    if (onListHeader === undefined || keyColumn !== undefined || wide) this.refuseHeader();
    const header = top[index ?? 0];
    const name = values[index ?? 0] ?? 'key';
    if (header !== undefined) this.line = header.line;
    if (index === undefined) {
      refuse(
        `${quote(name)} could be a header or the first key`,
        'if it is a header, name it with --key-column; if it is a key, add a first line that says: key',
      );
    }
    this.start(header?.reading ?? { separator: ',', names: [name] }, name);
    if (header !== undefined) onListHeader(name, header.line);
    for (const { text, line } of rows) {
      this.line = line;
      if (this.take(text)) refuse('a quote is not closed on its line', QUOTING_HINT);
    }
  }

  private refuseHeader(): never {
    const widest = this.top.reduce((a, b) => (filled(b.reading).length > filled(a.reading).length ? b : a));
    this.line = widest.line;
    refuseMissingKey(filled(widest.reading), this.keyColumn);
  }
}
