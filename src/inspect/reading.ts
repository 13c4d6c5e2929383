import { asRmqtxError, type ErrorCode, hasCode } from '../model/errors.js';

/** Something that was needed and couldn't be read. */
export interface Gap {
  readonly place: string;
  readonly code: ErrorCode;
  readonly message: string;
  readonly hint?: string;
}

const BROKER_FAILURES = [
  'BROKER_UNREACHABLE',
  'BROKER_ERROR',
  'PROTOCOL_ERROR',
  'PERMISSION_DENIED',
  'TOPIC_NOT_FOUND',
] as const;

/** How much of the brokers a job has read, and what it couldn't. */
export class Reading {
  readonly gaps: Gap[] = [];
  recordsRead = 0;

  get complete(): boolean {
    return this.gaps.length === 0;
  }

  addGap(place: string, failure: unknown): void {
    const { code, message, hint } = asRmqtxError(failure);
    if (!this.gaps.some((gap) => gap.place === place && gap.code === code))
      this.gaps.push({ place, code, message, hint });
  }

  /** A broker's failure becomes a gap, and the rest of the job goes on. */
  async orGap<Result>(place: string, work: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, ...BROKER_FAILURES)) throw error;
      this.addGap(place, error);
      return undefined;
    }
  }
}
