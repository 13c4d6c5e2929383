import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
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

/** No runtime or shell gives this code by itself, so a crash can't be taken for it. */
const ROLLBACK_EXIT = 103;

/** Keeps the last line of `group:second` words. Once its input closes, it kills each group at that second. */
const WATCHDOG = `while read -r line; do running=$line; done
for each in $running; do
  group=-\${each%:*}
  while kill -s 0 -- $group; do
    [ "$(date +%s)" -lt \${each#*:} ] || { kill -s KILL -- $group; break; }
    sleep 1
  done &
done`;

/** The command starts only once a line on descriptor 3 says that the watchdog has been told of it. */
const WAIT_FOR_WATCHDOG = 'read -r _ <&3 || exit; exec 3<&-; ';

const watched = new Set<string>();
let watchdog: Writable | undefined;

/** Our timers die with this process, so a shell enforces the timeouts of the commands that outlive it. */
function watchGroup(pid: number, timeoutMs: number): () => void {
  if (watchdog === undefined) {
    const shell = spawn(WATCHDOG, { shell: true, detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
    shell.on('error', () => {}).unref();
    watchdog = shell.stdin?.on('error', () => {});
  }
  const entry = `${pid}:${Math.ceil((Date.now() + timeoutMs) / 1000)}`;
  const tell = (): void => void watchdog?.write(`${[...watched].join(' ')}\n`);
  watched.add(entry);
  tell();
  return () => {
    watched.delete(entry);
    tell();
  };
}

/** Runs the command with the body on stdin and the rest in its environment. Throws if it gives no exit code. */
export function runCommand({ line, timeoutMs }: UserCommand, event: BusinessEvent): Promise<number> {
  return new Promise((resolve, reject) => {
    const grouped = process.platform !== 'win32';
    const child = spawn(grouped ? WAIT_FOR_WATCHDOG + line : line, {
      shell: true,
      // In a group of its own, so that a timeout also ends what the shell has started.
      detached: grouped,
      // Our stdout is for data.
      stdio: ['pipe', 2, 2, grouped ? 'pipe' : 'ignore'],
      env: {
        ...process.env,
        RMQTX_TOPIC: event.topic,
        RMQTX_KEY: event.key,
        RMQTX_TAG: event.tag ?? '',
        RMQTX_PROPERTIES: JSON.stringify(event.properties ?? {}),
      },
    });
    const fail = (what: string): void => reject(new RmqtxError('FAILED', `the command ${what}`));
    const unwatch = grouped && child.pid !== undefined ? watchGroup(child.pid, timeoutMs) : undefined;
    const gate = child.stdio[3] as Writable | null;
    gate?.on('error', () => {}).end('\n');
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
      unwatch?.();
      gate?.destroy();
      child.stdin?.destroy();
      if (code !== null) resolve(code);
      else fail(timedOut ? `ran past its timeout of ${timeoutMs} ms` : `was ended by ${signal}`);
    });
    // A command needn't read its input.
    child.stdin?.on('error', () => {}).end(event.body);
  });
}

/** Exit 0 commits and exit 103 rolls back. Anything else throws, since the outcome is unknown. */
export async function decideByCommand(command: UserCommand, event: BusinessEvent): Promise<Decision> {
  const code = await runCommand(command, event);
  if (code === 0 || code === ROLLBACK_EXIT) return code === 0 ? 'commit' : 'rollback';
  // The shell's own codes. Every further event would be held the same way.
  if (code === 126 || code === 127) {
    throw new RmqtxError('USAGE', `the command exited with ${code}: it was not found, or may not be run`, {
      hint: 'check its spelling and permissions, then resolve the held keys and run this again',
    });
  }
  const reason =
    code === 1
      ? `as a program does when it crashes, perhaps after its work; only exit ${ROLLBACK_EXIT} rolls back`
      : `which is neither 0 (commit) nor ${ROLLBACK_EXIT} (rollback)`;
  throw new RmqtxError('FAILED', `the command exited with ${code}, ${reason}`);
}
