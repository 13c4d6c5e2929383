import { type ChildProcess, fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { RmqtxError } from '../../model/errors.js';
import { ASSIGNMENT_VARIABLE, type Assignment, type ChildMessage } from './role.js';

type MessageOf<Kind extends ChildMessage['kind']> = Extract<ChildMessage, { kind: Kind }>;

/** One child process of a window, and all that it has reported. */
export class Child {
  private readonly messages: ChildMessage[] = [];
  private readonly changes = new EventEmitter();
  private readonly child: ChildProcess;
  private readonly closed: Promise<void>;
  /** The signal, exit code or error with which the process ended. */
  private ending: string | undefined;

  constructor(
    private readonly assignment: Assignment,
    private readonly signal: AbortSignal,
  ) {
    this.child = fork(new URL('./child-main.js', import.meta.url), {
      env: { ...process.env, [ASSIGNMENT_VARIABLE]: JSON.stringify(assignment) },
      execArgv: [],
      // In a process group of its own, so that Ctrl-C can't be mistaken for a crash.
      detached: true,
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    this.child.on('message', (message: ChildMessage) => {
      this.messages.push(message);
      this.changes.emit('change');
    });
    this.closed = new Promise<string>((resolve) => {
      this.child.on('close', (code, killedBy) => resolve(killedBy ?? `exit code ${code}`));
      this.child.on('error', ({ message }) => resolve(message));
    }).then((ending) => {
      this.ending = ending;
      this.changes.emit('change');
    });
  }

  told<Kind extends ChildMessage['kind']>(kind: Kind): MessageOf<Kind>[] {
    return this.messages.filter((message): message is MessageOf<Kind> => message.kind === kind);
  }

  /** Waits until `find` has a value. Throws if the child fails or ends first, or the window's time is up. */
  async until<Value>(awaited: string, find: () => Value | undefined): Promise<Value> {
    const { kind } = this.assignment.role;
    for (;;) {
      const [failed] = this.told('error');
      if (failed) throw new RmqtxError(failed.error.code, failed.error.message, failed.error);
      const found = find();
      if (found !== undefined) return found;
      if (this.ending !== undefined || this.told('done').length > 0) {
        const [sent] = this.told('sent');
        const how = sent?.error?.message ?? this.ending ?? 'it had finished';
        throw new RmqtxError('FAILED', `the ${kind} ended before ${awaited}: ${how}`);
      }
      if (this.signal.aborted) throw new RmqtxError('FAILED', `time ran out before ${awaited}`);
      await once(this.changes, 'change', { signal: this.signal }).catch(() => {});
    }
  }

  /** Waits for the end of its job: `done`, or the signal that killed it. */
  end(): Promise<string> {
    const { kind } = this.assignment.role;
    return this.until(`the ${kind}'s last step`, () => this.told('done')[0]?.kind ?? this.ending);
  }

  resume(): void {
    this.child.send('resume');
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.closed;
  }
}
