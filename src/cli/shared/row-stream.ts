import { printable } from '../../util/text.js';
import type { Format } from './global-options.js';
import { cellsOf, csvLines, jsonLines, jsonText, write } from './output.js';

/** Prints rows as they come. In JSON they are the list `name` of one document, which `end` completes. */
export class RowStream<Row extends object> {
  count = 0;

  constructor(
    private readonly format: Format,
    private readonly name: string,
    private readonly columns: readonly (keyof Row & string)[],
    private readonly send: (text: string) => Promise<void> = write,
  ) {}

  async print(rows: readonly Row[]): Promise<void> {
    if (rows.length === 0) return;
    const first = this.count === 0;
    this.count += rows.length;
    await this.send(await this.textOf(rows, first));
  }

  async end(rest: object = {}): Promise<void> {
    if (this.format === 'csv' && this.count === 0) await write(await csvLines([this.columns]));
    if (this.format !== 'json') return;
    const whole = jsonText({ [this.name]: [], ...rest });
    await write(`${this.count === 0 ? whole : whole.slice(whole.indexOf(']'))}\n`);
  }

  private async textOf(rows: readonly Row[], first: boolean): Promise<string> {
    const { format, columns } = this;
    if (format === 'jsonl') return jsonLines(rows);
    if (format === 'json') return (first ? `{"${this.name}":[` : ',') + jsonText(rows).slice(1, -1);
    const cells = rows.map((row) => cellsOf(row, columns));
    if (format === 'csv') return csvLines(first ? [columns, ...cells] : cells);
    // A table would need every row before it could choose its widths.
    return cells.map((row) => `${row.map((cell) => printable(String(cell ?? '-'))).join('\t')}\n`).join('');
  }
}
