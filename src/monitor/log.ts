import type { RmqtxError } from '../model/errors.js';
import { type Clock, isoTime } from '../util/clock.js';
import { printable } from '../util/text.js';

export interface Entry {
  readonly level: 'info' | 'warn' | 'error';
  /** A fixed word to filter on. */
  readonly event: string;
  readonly message: string;
  /** More fields for the JSON form. */
  readonly fields?: object;
}

export type LogTarget = 'text' | 'json' | ((entry: Entry) => unknown);

const LABELS = { info: '', warn: 'warning: ', error: 'error: ' } as const;
/** A lasting fault is logged again this often. */
const REPEAT_MS = 600_000;

export function explained({ message, hint }: RmqtxError): string {
  return hint === undefined ? message : `${message} (${hint})`;
}

/** Calls a user's function that only watches, so that its throwing or rejecting can't stop the work. */
export function callObserver<Value>(
  observer: (value: Value) => unknown,
  value: Value,
  onError: (error: unknown) => void = () => {},
): void {
  try {
    const result = observer(value);
    if (result !== undefined) Promise.resolve(result).catch(onError);
  } catch (error) {
    onError(error);
  }
}

/** The lines of one turn share a write and a time, since a pass can bring 20,000 checks. */
export class Log {
  private readonly pending: Entry[] = [];
  private readonly states = new Map<string, { message: string; atMs: number }>();

  constructor(
    private readonly target: LogTarget | undefined,
    private readonly clock: Clock,
  ) {}

  write(entry: Entry): void {
    if (typeof this.target === 'function') callObserver(this.target, entry);
    else if (this.target && this.pending.push(entry) === 1) setImmediate(() => this.flush());
  }

  /** For a state that is told again and again: writes it only when it changes. `subject` is one of a few. */
  state(subject: string, entry: Entry): void {
    const nowMs = this.clock.elapsedMs();
    const last = this.states.get(subject);
    if (last?.message === entry.message && (entry.level === 'info' || nowMs - last.atMs < REPEAT_MS)) return;
    this.states.set(subject, { message: entry.message, atMs: nowMs });
    this.write(entry);
  }

  flush(): void {
    const time = isoTime(this.clock.nowMs());
    const lines = this.pending.splice(0).map(({ level, event, message, fields }) => {
      const line =
        this.target === 'json'
          ? JSON.stringify({ time, level, event, ...fields, message })
          : `${time} ${LABELS[level]}${message}`;
      return `${printable(line)}\n`;
    });
    if (lines.length > 0) process.stderr.write(lines.join(''));
  }
}
