import { printable } from '../util/text.js';

export interface Entry {
  readonly level: 'info' | 'warn' | 'error';
  /** A fixed word to filter on. */
  readonly event: string;
  readonly message: string;
  /** More fields for the JSON form. */
  readonly fields?: object;
}

const LABELS = { info: '', warn: 'warning: ', error: 'error: ' } as const;

/** Lines on stderr. Those of one turn share a write and a time, since a pass can bring 20,000 checks. */
export class Log {
  private pending: Entry[] = [];

  constructor(private readonly json: boolean) {}

  write(entry: Entry): void {
    if (this.pending.push(entry) === 1) setImmediate(() => this.flush());
  }

  flush(): void {
    const time = new Date().toISOString();
    const lines = this.pending.splice(0).map(({ level, event, message, fields }) => {
      const line = this.json
        ? JSON.stringify({ time, level, event, ...fields, message })
        : `${time} ${LABELS[level]}${message}`;
      return `${printable(line)}\n`;
    });
    if (lines.length > 0) process.stderr.write(lines.join(''));
  }
}
