import type { Context } from '../../src/jobs/context.js';
import { RmqtxError } from '../../src/model/errors.js';
import { ledgerOn } from '../../src/store/ledger/ledger.js';
import type { Auditor } from './auditor.js';
import { connect, type Store } from './database.js';
import { Ports, type Site } from './ports.js';
import { Process } from './process.js';
import type { World } from './world.js';

type Job = (context: Context, process: Process) => Promise<unknown>;

/** Starts each of the product's jobs as a process of its own. A promise resolves when that has gone. */
export class Launcher<Kind extends Auditor> {
  readonly running = new Set<Process>();
  /** How far a process's clock can be from the database's. */
  protected readonly maxSkewMs: number = 90_000;
  private started = 0;

  constructor(
    protected readonly world: World,
    private readonly store: Store,
    protected readonly site: Site<Kind>,
  ) {}

  /** Waits until every command has ended, and every broker is sound. */
  async untilQuiet(): Promise<void> {
    const { world, site, running } = this;
    await world.until(
      () => running.size === 0 && site.brokers.every(({ up, replicates }) => up && replicates),
    );
    const stuck = [...running].map(({ name }) => name);
    site.auditor.require(stuck.length === 0, 'rerun is resume', undefined, `${stuck} never finished`);
  }

  /** Counts a way that a job took, and traces it. */
  protected note(process: Process, what: string, about = ''): void {
    this.world.count(what);
    this.world.log(process.name, () => `${what} ${about}`);
  }

  protected start(command: string, exposure: number, job: Job): Promise<void> {
    const process = new Process(this.world, `${command}-${++this.started}`, exposure, this.maxSkewMs);
    const cluster = new Ports(
      this.site,
      process,
      command === 'reconcile' || command === 'repair' ? 'full' : this.site.access,
    ).cluster();
    this.running.add(process);
    this.world.log(process.name, () => 'started');
    ledgerOn(connect(this.store, process), false, process)
      .then((ledger) => job({ cluster, ledger, clock: process }, process))
      .then(
        () => process.exit('finished'),
        (error) => {
          this.expect(error);
          process.exit(`failed: ${error.message}`);
        },
      );
    return new Promise((done) =>
      process.onExit.push(() => {
        this.running.delete(process);
        done();
      }),
    );
  }

  /** A fault explains an RmqtxError. Anything else is a bug, even when it was wrapped in one. */
  protected expect(error: unknown): void {
    if (error === undefined) return;
    const bug = error instanceof RmqtxError ? error.code === 'FAILED' && error.cause : error;
    if (bug instanceof RmqtxError) this.expect(bug);
    else
      this.site.auditor.require(!bug, 'rerun is resume', undefined, `a job threw ${(bug as Error)?.stack}`);
  }
}
