import { join } from 'node:path';
import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { ClusterOptions } from '../../broker/options.js';
import { scanQueue } from '../../broker/scan.js';
import type { CheckSchedule } from '../../inspect/check-schedule.js';
import { type Ledger, openLedger } from '../../store/ledger/ledger.js';
import { systemClock } from '../../util/clock.js';
import { reconcile } from '../reconcile/ledger/reconcile.js';
import { Report } from '../reconcile/report.js';
import { Actor } from './actor.js';
import type { Facts } from './facts.js';
import { EFFECTS_TABLE, KEY, ORDERS_TABLE, type Role } from './role.js';

/** What all the windows of one drill share. */
export interface Venue {
  readonly cluster: Cluster;
  readonly connection: ClusterOptions;
  readonly schedule: CheckSchedule;
  readonly folder: string;
}

const VISIBILITY = { tries: 150, everyMs: 200 };

/** One window's topic, ledger and processes. It observes from outside the processes that it judges. */
export class Stage {
  private readonly actors: Actor[] = [];

  private constructor(
    readonly venue: Venue,
    readonly topic: string,
    private readonly ledger: Ledger,
    readonly signal: AbortSignal,
  ) {}

  static async open(venue: Venue, topic: string, signal: AbortSignal): Promise<Stage> {
    const ledger = await openLedger(join(venue.folder, `${topic}.db`), true);
    return new Stage(venue, topic, ledger, signal);
  }

  async prepare(): Promise<void> {
    await this.ledger.db.changeSchema(async (sql) => {
      // No primary key, so that work which ran twice shows as two rows.
      for (const table of [ORDERS_TABLE, EFFECTS_TABLE])
        await sql.run(`CREATE TABLE ${table} (business_key TEXT)`);
    });
  }

  start(role: Role, ledger = this.ledger.db.location): Actor {
    const actor = new Actor(
      { role, connection: this.venue.connection, ledger, topic: this.topic },
      this.signal,
    );
    this.actors.push(actor);
    return actor;
  }

  /** Makes a second ledger whose checker joins this one's producer group, and returns its path. */
  async strangerLedger(): Promise<string> {
    const { cluster, folder } = this.venue;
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
    const { reader } = needDirect(this.venue.cluster, 'a drill');
    let copies = 0;
    for (const queue of await reader.queues(this.topic)) {
      const { min, max } = await reader.range(queue);
      for await (const page of scanQueue(reader, queue, min, max)) copies += page.length;
    }
    return copies;
  }

  /** What is left once every process has gone. */
  async result(): Promise<Facts> {
    await this.clear();
    // A commit is acknowledged a moment before it can be read.
    for (let tries = 0; tries < VISIBILITY.tries && !this.signal.aborted; tries++) {
      if ((await this.copies()) > 0) break;
      await systemClock.sleep(VISIBILITY.everyMs, this.signal);
    }
    const context = { cluster: this.venue.cluster, ledger: this.ledger, clock: systemClock };
    const verdicts: string[] = [];
    for await (const page of reconcile(context, { topic: this.topic, all: true }, new Report())) {
      verdicts.push(...page.map(({ finding }) => finding.verdict));
    }
    return { copies: await this.copies(), rows: await this.rows(), verdict: verdicts.join(', ') };
  }

  async close(): Promise<void> {
    await this.clear();
    await this.ledger.db.close();
  }

  private async clear(): Promise<void> {
    await Promise.all(this.actors.map((actor) => actor.kill()));
  }
}
