import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, RmqtxError } from '../model/errors.js';
import { poll } from './poll.js';
import { JAVA, javaEnvironment, reasonIn } from './tools.js';

/** A start takes a few seconds on an idle machine, and minutes on one that is overloaded. */
export const START_TIMEOUT_MS = 240_000;
export const STOP_TIMEOUT_MS = 60_000;

export interface ServerPlan {
  readonly name: string;
  readonly address: string;
  readonly home: string;
  readonly javaFlags: readonly string[];
  /** The main class and its arguments. */
  readonly main: readonly string[];
  /** Runs before each start, since a broker rewrites its settings. */
  configure(): void;
  /** Throws until the server is ready for work. */
  probe(): Promise<void>;
}

/** One JVM of a local cluster. It keeps its ports across restarts, and dies with this process. */
export class Server {
  readonly name: string;
  readonly address: string;
  /** Its stdout and stderr since the last start. */
  readonly logFile: string;
  private readonly plan: ServerPlan;
  private child: ChildProcess | undefined;
  private exited: Promise<unknown> = Promise.resolve();

  constructor(plan: ServerPlan) {
    this.plan = plan;
    this.name = plan.name;
    this.address = plan.address;
    this.logFile = join(plan.home, 'logs', `${plan.name}.log`);
  }

  /** Absent while it isn't running. */
  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Starts it unless it is running, and resolves once it is ready. */
  async start(signal?: AbortSignal): Promise<void> {
    if (this.child === undefined) this.launch();
    let lastFailure: unknown;
    const isReady = async (): Promise<boolean> => {
      if (this.child === undefined) {
        throw this.failure(`ended while starting: ${reasonIn(readFileSync(this.logFile, 'utf8'))}`);
      }
      try {
        await this.plan.probe();
        return true;
      } catch (error) {
        lastFailure = error;
        return false;
      }
    };
    if (await poll(isReady, START_TIMEOUT_MS, signal)) return;
    throw this.failure(`did not become ready: ${messageOf(lastFailure)}`);
  }

  /** A crash: SIGKILL. */
  async kill(): Promise<void> {
    this.child?.kill('SIGKILL');
    await this.exited;
  }

  /** Stalls it, as a long garbage collection or a frozen machine would. */
  pause(): void {
    this.child?.kill('SIGSTOP');
  }

  resume(): void {
    this.child?.kill('SIGCONT');
  }

  /** An orderly shutdown, which takes a broker 10 seconds or more. */
  async stop(): Promise<void> {
    this.child?.kill('SIGTERM');
    await poll(() => this.child === undefined, STOP_TIMEOUT_MS);
    await this.kill();
  }

  /** Kills it if it is running, then starts it. */
  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** Lets it outlive this process. */
  async detach(): Promise<void> {
    const stdin = this.child?.stdin;
    if (stdin) await new Promise<void>((resolve) => stdin.end('\n', resolve));
    this.child?.unref();
  }

  private launch(): void {
    const { home, javaFlags, main, configure } = this.plan;
    configure();
    const log = openSync(this.logFile, 'w');
    // In a process group of its own, so that Ctrl-C leaves the order of stopping to us.
    const child = spawn(JAVA.command, [...javaFlags, 'Tether', ...main], {
      env: javaEnvironment(),
      cwd: home,
      detached: true,
      stdio: ['pipe', log, log],
    });
    closeSync(log);
    // The pipe breaks when the JVM dies, which `exit` reports.
    child.stdin?.on('error', () => {});
    this.child = child;
    this.exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve)).then(() => {
      this.child = undefined;
    });
  }

  private failure(what: string): RmqtxError {
    return new RmqtxError('FAILED', `${this.name} on ${this.address} ${what}`, {
      hint: `read ${this.logFile}`,
    });
  }
}
