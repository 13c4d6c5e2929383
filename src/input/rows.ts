import { at } from '../model/errors.js';
import type { ByteSource } from './bytes.js';
import { CsvParser } from './csv.js';
import { JsonLinesParser, JsonStreamParser } from './json.js';
import { type ParserOptions, type Row, type RowParser, refuse } from './row.js';
import { Decoder } from './text.js';

const BATCH_ROWS = 1000;
// Small strings die young, where large ones would pile up until a full collection.
const PIECE_BYTES = 8192;
const OPENING_CHARS = 1024;

export interface RowOptions extends ParserOptions {
  readonly encoding: string;
}

/** Holds text back until its first characters tell the format. */
class AnyFormatParser implements RowParser {
  private parser: RowParser | undefined;
  private opening = '';
  private firstLine = 1;

  constructor(
    private readonly options: ParserOptions,
    private readonly emit: (row: Row) => void,
  ) {}

  get line(): number {
    return this.parser?.line ?? this.firstLine;
  }

  get sawText(): boolean {
    return this.parser !== undefined || this.opening.trim() !== '';
  }

  push(text: string): void {
    if (this.parser !== undefined) {
      this.parser.push(text);
      return;
    }
    const opening = this.opening + text;
    // The first line keeps its indent, since a leading tab is an empty cell.
    const blank = /^\s*\n/.exec(opening)?.[0] ?? '';
    this.firstLine += blank.split('\n').length - 1;
    this.opening = opening.slice(blank.length);
    if (this.opening.length > OPENING_CHARS || !/^\s*(?:[[{]\s*)?$/.test(this.opening)) this.start();
  }

  end(): void {
    (this.parser ?? this.start()).end();
  }

  private start(): RowParser {
    const Parser = parserFor(this.opening.trimStart());
    this.parser = new Parser(this.firstLine, this.options, this.emit);
    this.parser.push(this.opening);
    return this.parser;
  }
}

function parserFor(opening: string): typeof JsonStreamParser | typeof JsonLinesParser | typeof CsvParser {
  // A title such as [Orders] is not an array.
  if (/^(?:\[\s*(?:[{["\]]|\d+\s*[,\]]|$)|\{[ \t]*\n)/.test(opening)) return JsonStreamParser;
  return opening.startsWith('{') ? JsonLinesParser : CsvParser;
}

/**
 * What `convert` makes of each row, in batches. No batch waits for more input, and the rows before
 * a bad one are yielded before its error is thrown.
 */
export async function* readRows<T>(
  source: ByteSource,
  options: RowOptions,
  convert: (row: Row) => T | undefined,
): AsyncGenerator<T[]> {
  let batch: T[] = [];
  const decoder = new Decoder(options.encoding);
  const parser = new AnyFormatParser(options, (row) => {
    const item = convert(row);
    if (item !== undefined) batch.push(item);
  });

  function* flush(): Generator<T[]> {
    const full = batch;
    batch = [];
    if (full.length > 0) yield full;
  }

  function feed(bytes?: Buffer): void {
    parser.push(decoder.decode(bytes));
    decoder.expectValid();
  }

  function finish(): void {
    feed();
    // A pipe may have nothing to say, but an empty file is what a failed export leaves.
    if (source.repeatable && !parser.sawText) refuse('the file is empty', 'check the export that wrote it');
    parser.end();
  }

  function* parse(chunk?: Buffer): Generator<T[]> {
    try {
      if (chunk === undefined) finish();
      for (let start = 0; chunk !== undefined && start < chunk.length; start += PIECE_BYTES) {
        feed(chunk.subarray(start, start + PIECE_BYTES));
        if (batch.length >= BATCH_ROWS) yield* flush();
      }
    } catch (error) {
      yield* flush();
      throw at(`${source.name}, line ${parser.line}`, error);
    }
    yield* flush();
  }

  for await (const chunk of source.read()) yield* parse(chunk);
  yield* parse();
}

export async function forEachRow(
  source: ByteSource,
  options: RowOptions,
  visit: (row: Row) => undefined,
): Promise<void> {
  // Nothing is yielded, so the first step reads to the end.
  await readRows(source, options, visit).next();
}
