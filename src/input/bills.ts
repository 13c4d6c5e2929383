import type { CellSplitter } from './csv-cells.js';
import { refuse } from './row.js';

const BACKTICK = 0x60;
const HASH = 0x23;

/** Prose or a ruler after the `#`. A key such as `#1001` is neither. */
const COMMENT = /^#+(?:[-=]{3}|.*[\s\p{Lo}:：]|$)/u;
const SUMMARY_NAME = /^\p{Lo}*总\p{Lo}*数$/u;

/** Alipay's bills are GBK, as are some of WeChat Pay's. Neither opening is valid UTF-8, so nothing is guessed. */
export function opensLikeGbkBill(bytes: Buffer): boolean {
  return /^(?:#?支付宝|交易时间|记账时间)/.test(new TextDecoder('gb18030').decode(bytes.subarray(0, 8)));
}

/**
 * Splits the lines below a header, less what payment services put around their rows. WeChat Pay starts each cell
 * with a backtick, so that a spreadsheet keeps it as text, and ends with two lines of totals. Alipay writes
 * lines that start with `#` above and below.
 */
export class BillSplitter {
  private previous: 'row' | 'ticked-row' | 'comment' | 'summary-names' = 'row';

  constructor(
    private readonly splitter: CellSplitter,
    private readonly width: number,
    private readonly keyIndex: number,
    private readonly hasCommentsAbove: boolean,
  ) {}

  /** No cells for a line that holds no data, and undefined if the row goes on in the next line. */
  split(line: string): string[] | undefined {
    const first = this.splitter.inQuotes ? undefined : line.charCodeAt(0);
    if (first === HASH && this.isComment(line)) {
      this.previous = 'comment';
      return [];
    }
    const cells = (first === BACKTICK && this.splitAtTicks(line)) || this.splitter.split(line);
    if (cells === undefined || (cells.length === 1 && cells[0] === '')) return cells;
    if (this.previous === 'summary-names') return this.skipTotals(cells);
    if (this.isSummaryNames(cells)) {
      this.previous = 'summary-names';
      return [];
    }
    this.previous = 'row';
    if (cells[this.keyIndex]?.charCodeAt(0) !== BACKTICK) return cells;
    this.previous = 'ticked-row';
    return cells.map((cell) => (cell.charCodeAt(0) === BACKTICK ? cell.slice(1).trim() : cell));
  }

  private isComment(line: string): boolean {
    const [first = '', ...rest] = line.split(this.splitter.separator, this.width);
    if (!COMMENT.test(first.trim())) return false;
    if (this.previous === 'comment' || rest.length + 1 < this.width) return true;
    return this.hasCommentsAbove && (first.startsWith('#---') || rest.every((cell) => cell.trim() === ''));
  }

  /** Such a bill quotes nothing, so only the backtick tells a separator from a comma in a product's name. */
  private splitAtTicks(line: string): string[] | undefined {
    const cells = line.slice(1).split(`${this.splitter.separator}\``, this.width + 1);
    const isPadded = cells.at(-1)?.endsWith(this.splitter.separator);
    return cells.length === this.width && !isPadded ? cells.map((cell) => `\`${cell}`) : undefined;
  }

  private isSummaryNames(cells: readonly string[]): boolean {
    const first = cells[0] as string;
    if (first.charCodeAt(0) < 0x80 && this.previous !== 'ticked-row') return false;
    const isNames = SUMMARY_NAME.test(first) || (this.previous === 'ticked-row' && /^total/i.test(first));
    return isNames && cells.length > 1 && !cells.some((cell) => /[\d`]/.test(cell));
  }

  private skipTotals(cells: readonly string[]): string[] {
    if (!cells.every((cell) => /^`?[-\d.]*$/.test(cell))) {
      refuse(
        "the line above names a bill's totals, and this one does not hold them",
        'download the bill again',
      );
    }
    this.previous = 'row';
    return [];
  }
}
