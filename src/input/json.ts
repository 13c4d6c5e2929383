import { quote } from '../model/errors.js';
import {
  closes,
  closingQuote,
  compact,
  expectObject,
  fieldsOf,
  isEscaped,
  opens,
  stringOf,
  textOf,
} from './json-text.js';
import {
  foldName,
  Header,
  LineParser,
  MAX_ROW_CHARS,
  type ParserOptions,
  ROW_LIMIT,
  type Row,
  type RowParser,
  refuse,
} from './row.js';

const FORMAT_HINT = 'write one JSON object on each line, or one array of objects';

class JsonRow implements Row {
  constructor(
    private readonly text: string,
    private readonly fields: readonly string[],
    readonly header: Header,
    readonly line: number,
  ) {}

  get maxJsonLength(): number {
    return this.text.length;
  }

  cell(index: number): string | null {
    return index < 0 ? null : textOf(this.fields[2 * index + 1] as string);
  }

  asJson(): string {
    return this.text;
  }
}

/** Emits a row for each object. Neighbours mostly have the same fields, and then share a header. */
class JsonRows {
  private last: { readonly fields: readonly string[]; readonly header: Header } | undefined;

  constructor(
    private readonly options: ParserOptions,
    private readonly emit: (row: Row) => void,
    private readonly tidy = (text: string): string => text,
  ) {}

  take(written: string, line: number): void {
    if (!this.options.checked) expectObject(written, FORMAT_HINT);
    const text = this.tidy(written);
    const fields = fieldsOf(text);
    const header = this.headerOf(fields);
    const key = fields[2 * header.key + 1] as string;
    if (key[0] !== '"' && key !== 'null' && !/^-?[\d.]+(?:[eE]\+\d+)?$/.test(key)) {
      refuse(`the key ${quote(key)} is neither text nor a plain number`, 'write the key as a JSON string');
    }
    this.emit(new JsonRow(text, fields, header, line));
  }

  private headerOf(fields: readonly string[]): Header {
    if (this.last !== undefined && sameNames(fields, this.last.fields)) return this.last.header;
    const { keyColumn = 'key' } = this.options;
    const names = fields.filter((_, index) => index % 2 === 0).map((name) => stringOf(name).trim());
    const list = fields.findIndex((field) => /^\[\s*\{/.test(field));
    if (list > 0 && !names.map(foldName).includes(foldName(keyColumn))) {
      const name = quote(stringOf(fields[list - 1] as string));
      refuse(
        `the object has no field ${quote(keyColumn)}, but holds a list in ${name}`,
        `name the key's field with --key-column, or take the list out first: jq -c '.[${name}][]'`,
      );
    }
    this.last = { fields, header: new Header(names, keyColumn) };
    return this.last.header;
  }
}

function sameNames(a: readonly string[], b: readonly string[]): boolean {
  if (a.length !== b.length) return false;
  for (let index = 0; index < a.length; index += 2) if (a[index] !== b[index]) return false;
  return true;
}

export class JsonLinesParser extends LineParser {
  private readonly rows: JsonRows;

  constructor(firstLine: number, options: ParserOptions, emit: (row: Row) => void) {
    super(firstLine);
    this.rows = new JsonRows(options, emit);
  }

  protected take(line: string): boolean {
    const text = line.trim();
    if (text !== '') this.rows.take(text, this.line);
    return false;
  }
}

/** Objects in an array or one after another, laid out in any way. The layout is no part of a row. */
export class JsonStreamParser implements RowParser {
  line: number;
  private readonly rows: JsonRows;
  private place: 'outside' | 'before-item' | 'after-item' = 'outside';
  private depth = 0;
  private inString = false;
  private escaped = false;
  private object = '';
  private objectLines = 0;

  constructor(firstLine: number, options: ParserOptions, emit: (row: Row) => void) {
    this.line = firstLine;
    this.rows = new JsonRows(options, emit, compact);
  }

  push(text: string): void {
    for (let at = 0; at < text.length; ) at = this.depth > 0 ? this.inside(text, at) : this.between(text, at);
    if (this.object.length > MAX_ROW_CHARS)
      refuse(`the object is not closed within ${ROW_LIMIT}`, FORMAT_HINT);
  }

  end(): void {
    if (this.depth > 0 || this.place !== 'outside') {
      refuse(
        `the file ends inside ${this.depth > 0 ? 'this object' : 'the array'}`,
        'look for a missing quote or bracket, or export the file again if it was cut short',
      );
    }
  }

  private between(text: string, at: number): number {
    const char = text[at] as string;
    const place = this.place;
    if (char === '\n') this.line++;
    else if (char === '{' && place !== 'after-item') {
      this.depth = 1;
      this.object = '{';
    } else if (char === '[' && place === 'outside') this.place = 'before-item';
    else if (char === ',' && place === 'after-item') this.place = 'before-item';
    else if (char === ']' && place !== 'outside') this.place = 'outside';
    else if (char.trim() !== '') {
      const found = quote(text.slice(at).split('\n', 1)[0] as string);
      refuse(
        `expected ${place === 'after-item' ? '"," or "]"' : 'a JSON object'}, found ${found}`,
        FORMAT_HINT,
      );
    }
    return at + 1;
  }

  private inside(text: string, start: number): number {
    let at = start;
    let depth = this.depth;
    if (this.inString) at = this.string(text, this.escaped ? at + 1 : at);
    while (at < text.length && depth > 0) {
      const code = text.charCodeAt(at++);
      if (code === 0x22) at = this.string(text, at);
      else if (code === 0x0a) this.objectLines++;
      else if (opens(code)) depth++;
      else if (closes(code)) depth--;
    }
    this.depth = depth;
    this.object += text.slice(start, at);
    if (depth === 0) this.complete();
    return at;
  }

  /** Returns the position after the string, or the end of the text if the string goes on. */
  private string(text: string, from: number): number {
    const close = closingQuote(text, from);
    this.inString = close < 0;
    if (close >= 0) return close + 1;
    this.escaped = isEscaped(text, text.length, from);
    return text.length;
  }

  private complete(): void {
    this.rows.take(this.object, this.line);
    this.line += this.objectLines;
    this.objectLines = 0;
    this.object = '';
    if (this.place === 'before-item') this.place = 'after-item';
  }
}
