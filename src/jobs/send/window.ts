const FIRST_SIZE = 64;

/**
 * How many events may be between intent and decision. It doubles each round trip until something pushes
 * back: the broker sheds sends that wait 200 ms, and slow local work would run past the deadline.
 */
export class Window {
  private exact: number;
  private growth = 1;
  /** Replies to halves that were sent before the last cut. They say nothing about the new size. */
  private stale = 0;

  constructor(private readonly max: number) {
    this.exact = Math.min(FIRST_SIZE, max);
  }

  get size(): number {
    return Math.floor(this.exact);
  }

  grow(): void {
    if (this.stale > 0) this.stale--;
    else this.exact = Math.min(this.max, this.exact + this.growth);
  }

  shrink(): void {
    if (this.stale > 0) {
      this.stale--;
      return;
    }
    this.stale = this.size;
    this.exact = Math.max(1, this.exact / 2);
    this.growth = 1 / 8;
  }
}
