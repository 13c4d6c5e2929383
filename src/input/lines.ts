import { refuse } from './refuse.js';
import { MAX_ROW_CHARS, ROW_LIMIT, type RowParser } from './row.js';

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
