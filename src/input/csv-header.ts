import { CellSplitter } from './csv-cells.js';
import { foldName, refuseWidth } from './row.js';

const SEPARATORS = [',', '\t', ';', '|', '，'];

/** One way to read a line as a header. */
export interface Reading {
  readonly separator: string;
  readonly names: string[];
}

/** The separator that Excel's `sep=;` line declares. */
export function declaredSeparator(line: string): string | undefined {
  return /^ *"?sep=([^"])/i.exec(line)?.[1];
}

/** The line under each possible separator, the reading with most names first. */
export function readingsOf(line: string, declared: string | undefined): Reading[] {
  const readings: Reading[] = [];
  for (const separator of declared === undefined ? SEPARATORS : [declared]) {
    const splitter = new CellSplitter(separator);
    try {
      const cells = splitter.split(line);
      if (cells !== undefined) readings.push({ separator, names: cells.map((cell) => cell.trim()) });
    } catch {
      // Quotes that make no sense only rule this separator out.
      if (splitter.isFull) refuseWidth('the header', 'columns');
    }
  }
  return readings.sort((a, b) => filled(b).length - filled(a).length || b.names.length - a.names.length);
}

export function filled({ names }: Reading): string[] {
  return names.filter((name) => name !== '');
}

export function hasColumn({ names }: Reading, column: string): boolean {
  return names.some((name) => foldName(name) === foldName(column));
}

/** Whether a line that holds the key column's name is one more row of the lines above, which are then no title. */
export function continuesData(line: Reading, above: readonly Reading[]): boolean {
  const width = line.names.length;
  if (width === 1) return above.some(({ names }) => names.length === 1 && names.some(looksLikeKey));
  if (['body', 'tag', 'decision', 'properties'].some((column) => hasColumn(line, column))) return false;
  return line.names.some(hasDigit) && above.some((reading) => filled(reading).length === width);
}

const COLUMN_NAME =
  /(?:^|[\s_.])(?:id|key|no|number|code|ref)s?$|^(?:order|biz|event|msg)(?:id|key|no)$|[号键]$/i;
const CAMEL_COLUMN_NAME = /^[A-Z]?[a-z]+(?:[A-Z][a-z]+)*(?:Id|ID|Key|No|Number)$/;

function hasDigit(text: string): boolean {
  return /\d/.test(text);
}

function looksLikeKey(text: string): boolean {
  return hasDigit(text) && !/[\s\p{Lo}]/u.test(text);
}

function isColumnName(text: string): boolean {
  return !hasDigit(text) && (COLUMN_NAME.test(text) || CAMEL_COLUMN_NAME.test(text));
}

/** Whether the text is plainly not one of these keys. */
function standsOut(text: string, keys: readonly string[]): boolean {
  if (hasDigit(text) || !keys.every(hasDigit)) return false;
  if (/[\s\p{Lo}]/u.test(text)) return !keys.some((key) => /[\s\p{Lo}]/u.test(key));
  return !keys.some((key) => {
    const prefix = /^\D*[-_:]/.exec(key)?.[0];
    return prefix === undefined ? key.length === text.length && /\D/.test(key) : text.startsWith(prefix);
  });
}

/**
 * Which of the first values of a lone column is its header: -1 when the list has none, and
 * undefined when the first value could be either a header or a key.
 */
export function listHeaderIndex(values: readonly string[]): number | undefined {
  const firstKey = values.findIndex((value) => hasDigit(value) && !/\s/.test(value));
  if (firstKey === 0) return -1;
  const index = Math.max(firstKey - 1, 0);
  const name = values[index] ?? '';
  const onlyTitlesAbove = values.slice(0, index).every((value) => /[\s\p{Lo}]/u.test(value));
  if (onlyTitlesAbove && firstKey > 0 && standsOut(name, values.slice(firstKey))) return index;
  if (isColumnName(values[0] ?? '')) return 0;
  return isColumnName(name) && (onlyTitlesAbove || index === 1) ? index : undefined;
}
