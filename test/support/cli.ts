import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { inject } from 'vitest';
import type { Scope } from './cluster.js';
import { type Result, type Running, startProcess } from './process.js';

export type { Result, Running };

export const BIN = fileURLToPath(new URL('../../bin/rmqtx.js', import.meta.url));

/** `undefined` removes a variable. */
type Environment = Record<string, string | undefined>;

export interface RunOptions {
  env?: Environment;
  stdin?: string | Buffer;
}

/**
 * A temporary folder in which the real rmqtx runs, with none of the user's settings. RMQTX_NAMESRV names
 * the shared cluster, where there is one. Processes and folder are gone when the test ends.
 *
 *     test.concurrent('sends', async (context) => {
 *       const cli = workspace(context);
 *       const { code, json } = await cli.run(['send', topic, '--count', '3', '--json']);
 *     });
 */
export function workspace(scope: Scope, options: { env?: Environment } = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'rmqtx-test-')));
  const env: Environment = {
    PATH: process.env.PATH,
    JAVA_HOME: process.env.JAVA_HOME,
    HOME: dir,
    // Shared, so that `dev up` and `demo` don't fetch RocketMQ for each test.
    XDG_CACHE_HOME: process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'),
    RMQTX_NAMESRV: inject('cluster')?.namesrv,
    ...options.env,
  };
  const children: Running[] = [];
  scope.onTestFinished(async () => {
    await Promise.all(children.map((child) => child.destroy()));
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  });

  /** Any program, in this workspace. Its stdin stays open unless `stdin` is given. */
  const spawn = (
    command: string,
    args: readonly string[],
    { env: extra, stdin }: RunOptions = {},
  ): Running => {
    const child = startProcess(command, args, { cwd: dir, env: { ...env, ...extra } });
    children.push(child);
    if (stdin !== undefined) child.stdin.end(stdin);
    return child;
  };
  const start = (args: readonly string[], options?: RunOptions): Running =>
    spawn(process.execPath, [BIN, ...args], options);
  const run = (args: readonly string[], options?: RunOptions): Promise<Result> =>
    start(args, { stdin: '', ...options }).exit;
  const path = (name: string): string => join(dir, name);

  return {
    dir,
    env,
    path,
    spawn,
    start,
    run,
    /** Like `run`, but rejects with the output unless the exit code is 0. */
    async ok(args: readonly string[], options?: RunOptions): Promise<Result> {
      const result = await run(args, options);
      if (result.code === 0) return result;
      const { code, signal, stdout, stderr } = result;
      throw new Error(`rmqtx ${args.join(' ')} ended with ${code ?? signal}:\n${stdout}\n${stderr}`);
    },
    /** Returns the file's full path. */
    write(name: string, content: string | Buffer): string {
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(path(name), content);
      return path(name);
    },
    read: (name: string): string => readFileSync(path(name), 'utf8'),
  };
}

/** Polls until `probe` returns something truthy. An error, such as a failed `expect`, counts as not yet. */
export async function until<T>(
  probe: () => T | Promise<T>,
  { timeoutMs = 120_000, intervalMs }: { timeoutMs?: number; intervalMs?: number } = {},
): Promise<NonNullable<T>> {
  const deadlineMs = performance.now() + timeoutMs;
  let cause: unknown;
  do {
    const startMs = performance.now();
    try {
      const value = await probe();
      if (value) return value;
      cause = undefined;
    } catch (error) {
      cause = error;
    }
    // A probe that runs a command would otherwise take most of a core from what it waits for.
    await sleep(intervalMs ?? Math.min(200 + 2 * (performance.now() - startMs), 1500));
  } while (performance.now() < deadlineMs);
  throw new Error(`still not true after ${timeoutMs} ms: ${probe}`, { cause });
}
