import type { Notice } from '../jobs/check/notices.js';
import type { Clock } from '../util/clock.js';

/** A round of registration ends within seconds, even when every server is silent. */
const WEDGED_MS = 120_000;

/** What the daemon's notices say about its state. */
export class Health {
  ledgerUp = false;
  brokers = 0;
  private ledgerProblem: string | undefined;
  private brokerProblems: readonly string[] = ['starting'];
  private heardMs: number;

  constructor(private readonly clock: Clock) {
    this.heardMs = clock.elapsedMs();
  }

  observe(notice: Notice): void {
    if (notice.kind === 'ledger') {
      this.ledgerProblem = notice.error && `the ledger is down: ${notice.error.message}`;
      this.ledgerUp = notice.error === undefined;
      if (this.ledgerUp) this.brokerProblems = ['rejoining the group'];
    } else if (notice.kind === 'membership') {
      this.heardMs = this.clock.elapsedMs();
      this.brokers = notice.joined.length;
      this.brokerProblems = notice.failures.map(({ message }) => message);
    }
  }

  /** Why the process should be restarted. An outage elsewhere is no reason: it rides those out. */
  faults(): string[] {
    const wedged = this.clock.elapsedMs() - this.heardMs > WEDGED_MS;
    return wedged ? [`the daemon has not tried to register for ${WEDGED_MS / 1000}s`] : [];
  }

  /** Why some check could go unanswered. */
  problems(): string[] {
    return [...this.faults(), ...(this.ledgerProblem ? [this.ledgerProblem] : []), ...this.brokerProblems];
  }
}
