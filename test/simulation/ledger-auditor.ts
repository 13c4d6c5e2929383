import type Driver from 'better-sqlite3';
import { Auditor } from './auditor.js';
import type { Ender } from './broker.js';
import type { Content, Entry } from './replica.js';
import { EPOCH_MS, type World } from './world.js';

const STATES = [
  'undecided',
  'held',
  'working',
  'committed',
  'acknowledged',
  'seen',
  'rolled-back',
  'abandoned',
];
const DECISIONS = [undefined, undefined, undefined, 'commit', 'commit', 'commit', 'rollback'];

export interface Row {
  readonly attempt: number;
  readonly state: string;
  readonly decision: string | undefined;
  readonly claimMs: number;
}

/** Everything that is true of one event. */
export class Case {
  readonly body: Buffer;
  row: Row | undefined;
  readonly attempts = new Set<number>();
  /** Records with the ledger's marker that a broker holds, or held until they expired. */
  copies: Entry[] = [];
  /** Other producers' records with its key. */
  readonly strangers = new Set<Entry>();
  /** Those that a crash took, and when. */
  readonly gone: { copy: Entry; atMs: number }[] = [];
  readonly halvesStored = new Set<string>();
  /** Halves that were sent after its commit, which their sender may withdraw. */
  readonly resent = new Set<Entry>();
  /** Whether a library's caller ever made an attempt at it. */
  hadCaller = false;
  everPublished = 0;
  /** The claim under which its last commit was sent. */
  commitClaimMs = 0;
  externalRuns = 0;
  reportedCommits = 0;

  constructor(
    readonly topic: string,
    readonly key: string,
    readonly hasSql: boolean,
  ) {
    this.body = Buffer.from(`${topic} ${key}`);
  }

  toString(): string {
    return `${this.topic} ${this.key} (${this.row?.state})`;
  }

  /** The copies of the committed attempt. */
  trueCopies(): Entry[] {
    const { row } = this;
    return this.copies.filter((copy) => row?.decision === 'commit' && attemptOf(copy) === row.attempt);
  }
}

export function attemptOf({ messageId }: Entry): number {
  return Number.parseInt(messageId.slice(18), 16);
}

const ROWS = `SELECT t.name, e.business_key, e.attempt, e.state, e.claim_ms,
  (SELECT COUNT(*) FROM orders o WHERE o.topic = t.name AND o.key = e.business_key)
  FROM rmqtx_events e JOIN rmqtx_topics t ON t.id = e.topic_id`;
const statements = new WeakMap<Driver.Database, Driver.Statement>();

/** The promises of the commands that work from a ledger. */
export class LedgerAuditor extends Auditor {
  readonly cases = new Map<string, Case>();
  private readonly rows: Driver.Statement;

  constructor(world: World, connection: Driver.Database) {
    super(world);
    this.rows = statements.get(connection) ?? connection.prepare(ROWS).raw();
    statements.set(connection, this.rows);
  }

  caseOf(topic: string, key: string): Case {
    return this.cases.get(`${topic} ${key}`) as Case;
  }

  /** The event whose attempt a record belongs to; none for a stranger's. */
  ownerOf(entry: Entry): Case | undefined {
    return entry.properties.stranger ? undefined : this.caseOf(entry.topic, entry.keys);
  }

  databaseChanged(): void {
    for (const [topic, key, attempt, code, claimMs, orders] of this.rows.all() as [
      string,
      string,
      ...number[],
    ][]) {
      const event = this.caseOf(topic, key);
      const before = event.row;
      const row = { attempt, state: STATES[code], decision: DECISIONS[code], claimMs };
      event.row = row;
      const expected = event.hasSql && row.decision === 'commit' ? 1 : 0;
      this.require(orders === expected, 'one decision', event, `has ${orders} business rows`);
      if (before?.attempt === attempt && before.state === row.state && before.claimMs === claimMs) continue;

      this.world.log(
        'ledger',
        () =>
          `${topic} ${key} is ${row.state}, attempt ${attempt % 1e9}, claim ${Math.max(0, claimMs - EPOCH_MS)}`,
      );
      const same = before?.attempt === attempt;
      const kept = before?.decision === undefined || (same && before.decision === row.decision);
      this.require(kept, 'one decision', event, 'was decided again');
      this.require(same || !event.attempts.has(attempt), 'one decision', event, 'reuses an attempt id');
      const revived = same && before.state === 'abandoned' && row.state !== 'rolled-back';
      this.require(!revived, 'one decision', event, 'went on after it was abandoned');
      const released =
        (before?.state === 'held' || before?.state === 'working') && (!same || row.state === 'abandoned');
      this.require(!released, 'no guess', event, 'was held, and lost its attempt');
      const confirmed = row.state === 'acknowledged' || row.state === 'seen';
      this.require(!confirmed || event.everPublished > 0, 'no loss', event, 'never reached the topic');
      event.attempts.add(attempt);
    }
    this.changed();
  }

  override halfSentBlind(half: Content): void {
    const event = this.caseOf(half.topic, half.keys);
    const again = event.halvesStored.has(half.messageId);
    this.require(!again, 'no avoidable duplicate', event, 'got a second half that nobody could rule out');
  }

  override halfStored(half: Entry): void {
    const event = this.ownerOf(half);
    event?.halvesStored.add(half.messageId);
    if (event?.row?.decision === 'commit') event.resent.add(half);
    this.changed();
  }

  override endSent(half: Entry, decision: string): void {
    const event = this.ownerOf(half);
    if (event?.row === undefined || decision !== 'commit') return;
    const nowMs = EPOCH_MS + this.world.nowMs;
    this.require(
      event.commitClaimMs <= nowMs,
      'no avoidable duplicate',
      event,
      'got two commits within one claim',
    );
    event.commitClaimMs = event.row.claimMs;
  }

  ended(half: Entry, meant: Entry, decision: string, { excused }: Ender): void {
    this.require(
      half === meant,
      'no guess',
      undefined,
      `a ${decision} reached another half at the same offsets`,
    );
    const event = this.ownerOf(half);
    this.require(event, 'no guess', undefined, `a stranger's half got a ${decision}`);
    if (event === undefined) return;
    const current = event.row?.attempt === attemptOf(half);
    const committed = current && event.row?.decision === 'commit';
    if (decision === 'commit') {
      this.require(committed, 'no phantom', event, 'was delivered through an attempt that is not committed');
      this.require(half.body.equals(event.body), 'no phantom', event, 'was delivered with another body');
      const copies = event.trueCopies().filter(({ properties }) => !properties.forged);
      this.require(copies.length === 0 || excused, 'no avoidable duplicate', event, 'was delivered twice');
    } else if (committed) {
      const isSpare = event.everPublished > 0 || event.resent.has(half);
      this.require(isSpare, 'no loss', event, 'had its half rolled back before any delivery');
    } else {
      const over = !current || event.row?.state === 'abandoned' || event.row?.decision === 'rollback';
      this.require(over, 'no guess', event, 'had its half rolled back while it could still commit');
    }
  }

  stored(copy: Entry): void {
    const event = this.ownerOf(copy);
    if (event === undefined) this.caseOf(copy.topic, copy.keys).strangers.add(copy);
    else event.copies.push(copy);
    if (event !== undefined && attemptOf(copy) === event.row?.attempt) event.everPublished++;
    this.changed();
  }

  lost(entries: readonly Entry[]): void {
    for (const event of this.cases.values()) {
      for (const copy of entries) {
        if (event.copies.includes(copy) || event.strangers.delete(copy))
          event.gone.push({ copy, atMs: this.world.nowMs });
      }
      event.copies = event.copies.filter((copy) => !entries.includes(copy));
    }
    this.changed();
  }

  externalWorkRan(event: Case): void {
    this.require(++event.externalRuns === 1, 'one decision', event, 'had its external work run twice');
    this.require(
      event.row?.state === 'working' || event.row?.decision,
      'one decision',
      event,
      'was not held before its work',
    );
  }

  /** What a sender told its user. */
  reported(
    event: Case,
    attempt: number,
    outcome: string,
    pending: string | undefined,
    code: string | undefined,
  ): void {
    const { row } = event;
    const committedHere = row?.decision === 'commit' && row.attempt === attempt;
    const honest = (holds: unknown) =>
      this.require(holds, 'an honest report', event, `was reported as ${outcome} (${pending ?? code})`);
    if (outcome === 'committed')
      honest(committedHere && ++event.reportedCommits === 1 && (pending || event.everPublished > 0));
    if (outcome === 'rolledBack')
      honest(row?.decision === 'rollback' || row?.state === 'abandoned' || row?.attempt !== attempt);
    if (outcome === 'skipped') honest(row?.decision !== undefined || pending === 'held');
    if (code === 'FENCED') honest(!committedHere);
  }
}
