import { quote, RmqtxError } from '../model/errors.js';

/** Leaves room for the largest body with its quotes escaped. */
export const MAX_ROW_CHARS = 16_000_000;

export const ROW_LIMIT = `the limit of ${MAX_ROW_CHARS.toLocaleString('en-US')} characters`;

/** As many as a worksheet has. */
export const MAX_COLUMNS = 16_384;

export function refuse(message: string, hint: string): never {
  throw new RmqtxError('BAD_INPUT', message, { hint });
}

export function refuseWidth(what: string, parts: string): never {
  refuse(`${what} has more than ${MAX_COLUMNS} ${parts}, which is the limit`, 'put one event on each line');
}

export function foldName(name: string): string {
  return name.trim().toLowerCase();
}

/** A row's column names, and the positions of those that have a meaning. An absent one is at -1. */
export class Header {
  readonly key: number;
  readonly body: number;
  readonly tag: number;
  readonly decision: number;
  readonly properties: number;

  constructor(
    readonly names: readonly string[],
    keyColumn: string,
  ) {
    const folded = names.map(foldName);
    const find = (name: string): number => {
      const index = folded.indexOf(name);
      return index === folded.lastIndexOf(name) ? index : refuseRepeatedName(name);
    };
    this.key = find(foldName(keyColumn));
    if (this.key < 0) refuseMissingKey(names, keyColumn);
    this.body = find('body');
    this.tag = find('tag');
    this.decision = find('decision');
    this.properties = find('properties');
  }
}

export function refuseRepeatedName(name: string): never {
  refuse(`two columns are named ${quote(name)}`, 'rename or remove one; case does not tell names apart');
}

export function refuseMissingKey(names: readonly string[], keyColumn: string): never {
  const found = names.slice(0, 12).map(quote).join(', ') + (names.length > 12 ? ', …' : '');
  refuse(
    `no column is named ${quote(keyColumn)}; found ${found || 'none'}`,
    'name the column that holds the business key with --key-column, or add a header line',
  );
}

export interface Row {
  /** Where the row starts. */
  readonly line: number;
  readonly header: Header;
  /** No less than the length of `asJson()`, and far cheaper. */
  readonly maxJsonLength: number;
  /** Null for JSON's null and for position -1. */
  cell(index: number): string | null;
  asJson(): string;
}

/** Takes text in pieces cut anywhere, and emits each row as soon as it is whole. */
export interface RowParser {
  /** Where the row in hand starts, which is the place of any error. */
  readonly line: number;
  push(text: string): void;
  end(): void;
}

/** The base of the formats that are read a line at a time. */
export abstract class LineParser implements RowParser {
  line: number;
  private nextLine: number;
  private partial = '';

  constructor(firstLine: number) {
    this.line = firstLine;
    this.nextLine = firstLine;
  }

  /** Returns whether the row goes on in the next line. */
  protected abstract take(text: string): boolean;

  push(text: string): void {
    let start = 0;
    for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', start)) {
      this.complete(text.slice(start, end));
      start = end + 1;
    }
    this.partial += text.slice(start);
    if (this.partial.length > MAX_ROW_CHARS) {
      refuse(`the line is longer than ${ROW_LIMIT}`, 'put one event on each line');
    }
  }

  end(): void {
    if (this.partial !== '') this.complete('');
  }

  private complete(rest: string): void {
    const text = this.partial + rest;
    this.partial = '';
    this.nextLine++;
    if (!this.take(text)) this.line = this.nextLine;
  }
}

export interface ParserOptions {
  readonly keyColumn?: string;
  /** The same bytes have been parsed before without an error. */
  readonly checked?: boolean;
  /** Accepts one column under any header or none, and is told of a line that was taken as its header. */
  readonly onListHeader?: (name: string, line: number) => void;
}

// The second form is how Java prints a double. Bare digits around an E, as in 12E45, can be a hex id.
const ROUNDED = /^-?\d+(?:e\+\d+|[.,]\d+e[+-]?\d+)$/i;

export function keyOf(row: Row): string {
  const key = row.cell(row.header.key) ?? '';
  if (key.charCodeAt(0) <= 0x39 && ROUNDED.test(key)) {
    refuse(
      `key ${quote(key)} is a number that a spreadsheet has rounded, so its last digits are lost`,
      'export the data again from its source, and import the key column as Text or keep it out of the spreadsheet',
    );
  }
  return key;
}

export type Columns = Readonly<Record<string, string | null>>;

export function columnsOf(row: Row): Columns {
  const { names } = row.header;
  const columns: Record<string, string | null> = {};
  for (let index = 0; index < names.length; index++) {
    const name = names[index] as string;
    const value = row.cell(index);
    // Assigning to __proto__ would drop the value.
    if (name === '__proto__') Object.defineProperty(columns, name, { value, enumerable: true });
    else if (name !== '') columns[name] = value;
  }
  return columns;
}
