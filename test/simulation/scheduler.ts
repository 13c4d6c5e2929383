interface Task {
  readonly atMs: number;
  readonly run: () => void;
}

const PATIENCE_MS = 180_000;
const SETTLED = Promise.resolve();

/** Simulated time. One task runs at a time, and every promise that it wakes finishes before the next. */
export class Scheduler {
  nowMs = 0;
  /** The next task is the last. Tasks for the same instant run in the order they were added. */
  private readonly tasks: Task[] = [];

  after(delayMs: number, run: () => void): void {
    const { tasks } = this;
    const task = { atMs: this.nowMs + Math.max(0, Math.ceil(delayMs)), run };
    let index = tasks.length;
    for (; index > 0 && tasks[index - 1].atMs <= task.atMs; index--) tasks[index] = tasks[index - 1];
    tasks[index] = task;
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Gives up after a while, and leaves it to the caller to say what went wrong. */
  async until(holds: () => boolean): Promise<void> {
    for (const dueMs = this.nowMs + PATIENCE_MS; !holds() && this.nowMs < dueMs; ) await this.sleep(500);
  }

  runUntil(isOver: () => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      // A tick that is queued from a microtask runs once no microtask is left, and costs no system call.
      const drained = () => process.nextTick(step);
      const step = () => {
        const task = isOver() ? undefined : this.tasks.pop();
        if (task === undefined) return resolve();
        this.nowMs = task.atMs;
        try {
          task.run();
          void SETTLED.then(drained);
        } catch (error) {
          reject(error);
        }
      };
      void SETTLED.then(drained);
    });
  }
}
