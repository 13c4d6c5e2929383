import { note } from '../output.js';

export { failureLine } from '../../../jobs/failure-line.js';

const REPEAT_MS = 30_000;

/** Writes timed lines to stderr. Each queue meets the same outage, so a line isn't repeated at once. */
export function quietLog(): (line: string) => void {
  let last = { line: '', atMs: 0 };
  return (line) => {
    if (line === last.line && performance.now() - last.atMs < REPEAT_MS) return;
    last = { line, atMs: performance.now() };
    note(`${new Date().toISOString()} ${line}`);
  };
}
