import { join } from 'node:path';
import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { ClusterOptions } from '../../broker/options.js';
import { scanQueue } from '../../broker/scan.js';
import type { CheckSchedule } from '../../inspect/check-schedule.js';
import { type Ledger, openLedger } from '../../store/ledger/ledger.js';
import { systemClock } from '../../util/clock.js';
import { pollUntil } from '../../util/retry.js';
import { reconcile } from '../reconcile/ledger/reconcile.js';
import { Report } from '../reconcile/report.js';
import { Child } from './child.js';
import { EFFECTS_TABLE, KEY, ORDERS_TABLE, type Role } from './role.js';

/** What all the windows of one drill share. */
export interface DrillSetup {
  readonly cluster: Cluster;
  readonly connection: ClusterOptions;
  readonly schedule: CheckSchedule;
  readonly folder: string;
}

/** What a step saw, by name. */
export type Facts = Readonly<Record<string, string | number>>;

const UNTIL_READABLE = { clock: systemClock, intervalMs: 200, timeoutMs: 30_000 };

/** One window's topic, ledger and processes. It observes from outside the processes that it judges. */
export class Fixture {
  private readonly children: Child[] = [];

  private constructor(
    readonly setup: DrillSetup,
    readonly topic: string,
    private readonly ledger: Ledger,
    readonly signal: AbortSignal,
  ) {}

  static async open(setup: DrillSetup, topic: string, signal: AbortSignal): Promise<Fixture> {
    const ledger = await openLedger(join(setup.folder, `${topic}.db`), true);
    return new Fixture(setup, topic, ledger, signal);
  }

  async prepare(): Promise<void> {
    await this.ledger.db.changeSchema(async (sql) => {
      // No primary key, so that work which ran twice shows as two rows.
      for (const table of [ORDERS_TABLE, EFFECTS_TABLE])
        await sql.run(`CREATE TABLE ${table} (business_key TEXT)`);
    });
  }

  start(role: Role, ledger = this.ledger.db.location): Child {
    const child = new Child(
      { role, connection: this.setup.connection, ledger, topic: this.topic },
      this.signal,
    );
    this.children.push(child);
    return child;
  }

  /** Makes a second ledger whose checker joins this one's producer group, and returns its path. */
  async strangerLedger(): Promise<string> {
    const { cluster, folder } = this.setup;
    const { catalog, db } = await openLedger(join(folder, `${this.topic}-stranger.db`), true);
    await catalog
      .remember(this.topic, [], cluster.producer.groupFor(this.topic, this.ledger.group))
      .finally(() => db.close());
    return db.location;
  }

  async state(): Promise<string> {
    const [event] = await this.ledger.events.find([{ topic: this.topic, key: KEY }]);
    return event?.state ?? 'no row';
  }

  async rows(table = ORDERS_TABLE): Promise<number> {
    return (await this.ledger.db.rows(`SELECT 1 FROM ${table}`)).length;
  }

  /** Every record on the topic, whatever its key or marker. */
  async copies(): Promise<number> {
    const { reader } = needDirect(this.setup.cluster, 'a drill');
    let copies = 0;
    for (const queue of await reader.queues(this.topic)) {
      const { min, max } = await reader.range(queue);
      for await (const page of scanQueue(reader, queue, min, max)) copies += page.length;
    }
    return copies;
  }

  /** What is left once every process has gone. */
  async result(): Promise<Facts> {
    await this.killChildren();
    // A commit is acknowledged a moment before it can be read.
    await pollUntil({ ...UNTIL_READABLE, signal: this.signal }, () => this.copies());
    const context = { cluster: this.setup.cluster, ledger: this.ledger, clock: systemClock };
    const verdicts: string[] = [];
    for await (const page of reconcile(context, { topic: this.topic, all: true }, new Report())) {
      verdicts.push(...page.map(({ finding }) => finding.verdict));
    }
    return { copies: await this.copies(), rows: await this.rows(), verdict: verdicts.join(', ') };
  }

  async close(): Promise<void> {
    await this.killChildren();
    await this.ledger.db.close();
  }

  private async killChildren(): Promise<void> {
    await Promise.all(this.children.map((child) => child.kill()));
  }
}
