import { spawn } from 'node:child_process';
import { RmqtxError } from '../model/errors.js';
import type { BusinessEvent } from '../model/event.js';
import type { Decision } from '../model/script.js';
import { MAX_TIMER_MS } from '../util/clock.js';

export interface UserCommand {
  /** The user's own shell line. No part of an event is ever spliced into it. */
  readonly line: string;
  readonly timeoutMs: number;
}

export const DEFAULT_EXEC_TIMEOUT_MS = 30_000;
export const DEFAULT_EXEC_CONCURRENCY = 4;

/** Runs the command with the body on stdin and the rest in its environment. Throws if it gives no exit code. */
export function runCommand({ line, timeoutMs }: UserCommand, event: BusinessEvent): Promise<number> {
  return new Promise((resolve, reject) => {
    const grouped = process.platform !== 'win32';
    const child = spawn(line, {
      shell: true,
      // In a group of its own, so that a timeout also ends what the shell has started.
      detached: grouped,
      // Our stdout is for data.
      stdio: ['pipe', 2, 2],
      env: {
        ...process.env,
        RMQTX_TOPIC: event.topic,
        RMQTX_KEY: event.key,
        RMQTX_TAG: event.tag ?? '',
        RMQTX_PROPERTIES: JSON.stringify(event.properties ?? {}),
      },
    });
    const fail = (what: string): void => reject(new RmqtxError('FAILED', `the command ${what}`));
    let timedOut = false;
    const timer = setTimeout(
      () => {
        timedOut = true;
        try {
          process.kill((grouped ? -1 : 1) * (child.pid as number), 'SIGKILL');
        } catch {
          // It ended in the meantime.
        }
      },
      Math.min(timeoutMs, MAX_TIMER_MS),
    );
    child.on('error', (error) => {
      clearTimeout(timer);
      fail(`could not start: ${error.message}`);
    });
    child.on('exit', (code, signal) => {
      clearTimeout(timer);
      child.stdin?.destroy();
      if (code !== null) resolve(code);
      else fail(timedOut ? `ran past its timeout of ${timeoutMs} ms` : `was ended by ${signal}`);
    });
    // A command needn't read its input.
    child.stdin?.on('error', () => {}).end(event.body);
  });
}

/** Exit 0 commits and exit 1 rolls back. Anything else throws, since the outcome is unknown. */
export async function decideByCommand(command: UserCommand, event: BusinessEvent): Promise<Decision> {
  const code = await runCommand(command, event);
  if (code === 0 || code === 1) return code === 0 ? 'commit' : 'rollback';
  // The shell's own codes. Every further event would be held the same way.
  if (code === 126 || code === 127) {
    throw new RmqtxError('USAGE', `the command exited with ${code}: it was not found, or may not be run`, {
      hint: 'check its spelling and permissions, then resolve the held keys and run this again',
    });
  }
  throw new RmqtxError(
    'FAILED',
    `the command exited with ${code}, which is neither 0 (commit) nor 1 (rollback)`,
  );
}
