import Table from 'cli-table3';
import stringWidth from 'string-width';

type Lines = readonly (readonly string[])[];

/** A cell has a space on each side, and a border on its left. */
const PADDING = 2;

/**
 * Cells wrap at spaces to fit `width`. A key or an id is never cut, since users copy it: where the longest
 * words don't fit side by side, each row becomes a list of `name  value` lines.
 */
export function tableText(head: readonly string[], rows: Lines, width: number): string {
  const columns = head.map((name, index) => [name, ...rows.map((row) => row[index] ?? '')]);
  const widths = columns.map(widest);
  const least = columns.map((cells) => widest(cells.flatMap((cell) => cell.split(' '))));
  for (let over = widths.reduce((sum, each) => sum + each + PADDING + 1, 1) - width; over > 0; over--) {
    const spare = widths.map((each, index) => (each > (least[index] as number) ? each : 0));
    const most = Math.max(...spare);
    if (most === 0) return listText(head, rows, width);
    widths[spare.indexOf(most)] = most - 1;
  }
  const fitted = (row: readonly string[]): string[] =>
    row.map((cell, index) => wrap(cell, widths[index] as number).join('\n'));
  const table = new Table({ head: fitted(head), style: { head: [], border: [], compact: true } });
  for (const row of rows) table.push(fitted(row));
  return `${table.toString()}\n`;
}

/** Breaks text at spaces. A word that is wider than `width` gets a line of its own. */
export function wrap(text: string, width: number): string[] {
  if (stringWidth(text) <= width) return [text];
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const joined = `${lines.at(-1)} ${word}`;
    if (lines.length > 0 && stringWidth(joined) <= width) lines[lines.length - 1] = joined;
    else lines.push(word);
  }
  return lines;
}

function widest(texts: readonly string[]): number {
  return texts.reduce((most, text) => Math.max(most, stringWidth(text)), 0);
}

function listText(head: readonly string[], rows: Lines, width: number): string {
  const indent = widest(head) + PADDING;
  const field = (cell: string, index: number): string => {
    const name = head[index] as string;
    const value = wrap(cell, width - indent).join(`\n${' '.repeat(indent)}`);
    return cell === '' ? '' : `${name}${' '.repeat(indent - stringWidth(name))}${value}\n`;
  };
  return rows.map((row) => row.map(field).join('')).join('\n');
}
