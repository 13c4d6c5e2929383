/// <reference lib="es2024.arraybuffer" />
import { refuse } from './row.js';

const MAX_ROWS = 100_000_000;
const GROWTH_ROWS = 100_000;

/** A 53-bit hash, which a Float64Array holds exactly. */
export function hashKey(key: string): number {
  let low = 0x9e3779b9;
  let high = 0x7f4a7c15;
  for (let index = 0; index < key.length; index++) {
    const code = key.charCodeAt(index);
    low = Math.imul(low ^ code, 0x85ebca6b);
    low ^= low >>> 15;
    high = Math.imul(high ^ code, 0xc2b2ae35) + low;
    high ^= high >>> 13;
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/** Finds the hashes that were added more than once, in eight bytes a row. */
export class RepeatFinder {
  // A resizable buffer grows without a copy, and gives its memory back without waiting for a collection.
  private readonly memory = new ArrayBuffer(0, { maxByteLength: MAX_ROWS * Float64Array.BYTES_PER_ELEMENT });
  private readonly hashes = new Float64Array(this.memory);
  private size = 0;

  add(hash: number): void {
    if (this.size === MAX_ROWS) {
      refuse(`the file has more than ${MAX_ROWS.toLocaleString('en-US')} rows`, 'split it, or pipe it in');
    }
    if (this.size % GROWTH_ROWS === 0) this.resize(this.size + GROWTH_ROWS);
    this.hashes[this.size++] = hash;
  }

  /** Ends the adding, and returns how many hashes repeat. They are kept in order, then a fingerprint for each. */
  keepRepeats(): number {
    const sorted = this.hashes.subarray(0, this.size).sort();
    let kept = 0;
    for (let at = 1; at < this.size; at++) {
      const hash = sorted[at] as number;
      if (hash === sorted[at - 1] && (kept === 0 || hash !== sorted[kept - 1])) sorted[kept++] = hash;
    }
    this.size = kept;
    this.resize(2 * kept);
    this.hashes.fill(Number.NaN, kept);
    return kept;
  }

  /** Whether this hash repeats and was first seen with another fingerprint. */
  differs(hash: number, fingerprint: () => number): boolean {
    const hashes = this.hashes;
    const size = this.size;
    let low = 0;
    for (let high = size; low < high; ) {
      const middle = (low + high) >>> 1;
      if ((hashes[middle] as number) < hash) low = middle + 1;
      else high = middle;
    }
    if (low === size || hashes[low] !== hash) return false;
    const seen = fingerprint();
    if (Number.isNaN(hashes[size + low])) hashes[size + low] = seen;
    return hashes[size + low] !== seen;
  }

  release(): void {
    this.resize(0);
  }

  private resize(rows: number): void {
    this.memory.resize(rows * Float64Array.BYTES_PER_ELEMENT);
  }
}
