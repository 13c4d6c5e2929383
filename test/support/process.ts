import { type SpawnOptions, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';

export interface Result {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
  /** Stdout as one JSON document, or undefined if it is something else. */
  // biome-ignore lint/suspicious/noExplicitAny: tests reach into documents of every shape
  json: any;
}

export type Running = ReturnType<typeof startProcess>;

/** Starts a process and collects its output. It leads a group, so that `destroy` reaches its children. */
export function startProcess(command: string, args: readonly string[], options: SpawnOptions = {}) {
  const child = spawn(command, args, { ...options, stdio: 'pipe', detached: true });
  // A JVM needs seconds of CPU to start, which it might never get at a low priority.
  if (basename(command) !== 'java') giveWayToBroker(child.pid);
  const output = { stdout: '', stderr: '' };
  const changes = new EventEmitter().setMaxListeners(0);
  let ended = false;
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
      changes.emit('change');
    });
  }
  // A process may exit without reading its input.
  child.stdin.on('error', () => {});
  const exit: Promise<Result> = once(child, 'close')
    .then(([code, signal]) => ({ code, signal, ...output, json: parsed(output.stdout) }))
    .finally(() => {
      ended = true;
      changes.emit('change');
    });

  return {
    pid: child.pid as number,
    stdin: child.stdin,
    exit,
    get stdout() {
      return output.stdout;
    },
    get stderr() {
      return output.stderr;
    },
    /** Resolves once stdout or stderr so far matches. Rejects, with the output, if the process ends first. */
    async waitFor(pattern: RegExp | string): Promise<RegExpMatchArray> {
      const expression = typeof pattern === 'string' ? pattern.replace(/\W/g, '\\$&') : pattern;
      for (;;) {
        const match = output.stdout.match(expression) ?? output.stderr.match(expression);
        if (match) return match;
        if (ended) throw new Error(`ended before printing ${pattern}:\n${output.stdout}\n${output.stderr}`);
        await once(changes, 'change');
      }
    },
    /** Sends a signal without waiting, for SIGSTOP and SIGCONT. */
    signal(signal: NodeJS.Signals): void {
      child.kill(signal);
    },
    /** Sends a signal and waits for the exit. */
    kill(signal: NodeJS.Signals = 'SIGTERM'): Promise<Result> {
      child.kill(signal);
      return exit;
    },
    async destroy(): Promise<void> {
      try {
        if (!ended) process.kill(-(child.pid as number), 'SIGKILL');
      } catch {
        // The group had just emptied.
      }
      await exit.catch(() => {});
    },
  };
}

/**
 * Linux shares the cores equally between sessions, and each child leads one. Twenty of them would starve the
 * broker into timeouts that no test asked for.
 */
function giveWayToBroker(pid: number | undefined): void {
  writeFile(`/proc/${pid}/autogroup`, '10').catch(() => {});
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
