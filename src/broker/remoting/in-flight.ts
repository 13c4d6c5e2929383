/** An opaque is a request's sequence number, wrapped to stay a small integer. */
export const OPAQUE_MASK = 2 ** 30 - 1;

/**
 * Requests by opaque. A Map would do, but under this much churn its discarded tables keep finished requests
 * alive through young-generation collections.
 */
export class InFlight<T extends { readonly sequence: number }> {
  private slots = new Array<T | undefined>(16).fill(undefined);
  private count = 0;
  private newest = 0;

  get size(): number {
    return this.count;
  }

  /** A number above all earlier ones, for the next `add`. */
  nextSequence(): number {
    if (this.count * 2 >= this.slots.length) {
      const all = this.values();
      this.slots = new Array<T | undefined>(this.slots.length * 2).fill(undefined);
      for (const request of all) this.slots[this.indexOf(request.sequence)] = request;
    }
    do this.newest++;
    while (this.slots[this.indexOf(this.newest)] !== undefined);
    return this.newest;
  }

  add(request: T): void {
    this.slots[this.indexOf(request.sequence)] = request;
    this.count++;
  }

  /** Removes and returns the request with this opaque or sequence number. */
  take(opaque: number): T | undefined {
    const index = this.indexOf(opaque);
    const request = this.slots[index];
    if (request === undefined || ((request.sequence ^ opaque) & OPAQUE_MASK) !== 0) return undefined;
    this.slots[index] = undefined;
    this.count--;
    return request;
  }

  /** Oldest first. */
  values(): T[] {
    return this.slots.filter((request) => request !== undefined).sort((a, b) => a.sequence - b.sequence);
  }

  private indexOf(sequence: number): number {
    return sequence & (this.slots.length - 1);
  }
}
