import type { Value } from '../database.js';

/** Numbers travel as doubles, which hold every safe integer, and the server casts them to the column's type. */
const ELEMENTS = {
  number: { type: 'float8', oid: 701 },
  string: { type: 'text', oid: 25 },
  object: { type: 'bytea', oid: 17 },
} as const;

const HEADER_BYTES = 20;

/**
 * One column of a flat list of rows, as an array in PostgreSQL's binary form, which neither side must
 * escape or parse: dimensions, has-nulls, element type, length, lower bound, then each element's size and
 * bytes. A column of nulls has no type, and gives undefined.
 */
export function columnArray(
  values: readonly Value[],
  column: number,
  width: number,
): { type: string; bytes: Buffer } | undefined {
  let kind: keyof typeof ELEMENTS | undefined;
  let size = HEADER_BYTES;
  for (let at = column; at < values.length; at += width) {
    const value = values[at] as Value;
    size += 4;
    if (value === null) continue;
    kind = typeof value as keyof typeof ELEMENTS;
    size += typeof value === 'number' ? 8 : Buffer.byteLength(value);
  }
  if (kind === undefined) return undefined;

  const { type, oid } = ELEMENTS[kind];
  const bytes = Buffer.allocUnsafe(size);
  let end = 0;
  for (const word of [1, 1, oid, values.length / width, 1]) end = bytes.writeInt32BE(word, end);
  for (let at = column; at < values.length; at += width) {
    const value = values[at] as Value;
    const start = end + 4;
    let length = 0;
    if (typeof value === 'number') length = bytes.writeDoubleBE(value, start) - start;
    else if (typeof value === 'string') length = bytes.write(value, start);
    else if (value !== null) length = value.copy(bytes, start);
    bytes.writeInt32BE(value === null ? -1 : length, end);
    end = start + length;
  }
  return { type, bytes };
}
