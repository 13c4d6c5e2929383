import type { Subscription } from '../../broker/producer.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import { probeLedger } from '../../store/ledger/probe.js';
import { withDeadline } from '../../util/deadline.js';
import type { Context } from '../context.js';
import type { Observer } from './notices.js';

const PATIENCE_MS = 5000;
const WRITE_EVERY_MS = 2000;

/** Tells whether the ledger can serve checks: one that is locked or read-only can still be read, but not fence or claim. */
export class LedgerWatch {
  private readonly ask: () => Promise<Subscription[]>;
  private readonly stalled: RmqtxError;
  private writeDueMs = 0;
  private error: RmqtxError | undefined;

  constructor(
    { ledger, clock }: Context,
    private readonly observe: Observer,
  ) {
    this.stalled = new RmqtxError(
      'DATABASE_UNREACHABLE',
      `${ledger.db.location} has not answered for ${PATIENCE_MS / 1000}s`,
      { hint: 'look for a long transaction that holds its lock, or a lost connection' },
    );
    this.ask = withDeadline(
      clock,
      PATIENCE_MS,
      () => this.stalled,
      async () => {
        if (!this.up || clock.elapsedMs() >= this.writeDueMs) {
          await probeLedger(ledger);
          this.writeDueMs = clock.elapsedMs() + WRITE_EVERY_MS;
        }
        return ledger.catalog.groups();
      },
    );
  }

  get up(): boolean {
    return this.error === undefined;
  }

  /** The groups that halves were sent under. Throws while the ledger is down. */
  async groups(): Promise<Subscription[]> {
    try {
      const groups = await this.ask();
      this.note(undefined);
      return groups;
    } catch (error) {
      // A stall says less than the database's own error, so it never replaces one.
      if (this.up || error !== this.stalled) this.note(asRmqtxError(error));
      throw error;
    }
  }

  private note(error: RmqtxError | undefined): void {
    if (error?.message !== this.error?.message) this.observe({ kind: 'ledger', error });
    this.error = error;
  }
}
