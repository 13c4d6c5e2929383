import { hash } from 'node:crypto';
import type { Ledger } from '../ledger/ledger.js';
import { type Scope, type Span, spansAfter } from './join.js';

/** Events and sightings are only ever added, and dropping sightings raises an epoch. So equal totals mean equal rows. */
type Totals = [events: number, sightings: number, epochs: number];

async function totalsOf({ db }: Ledger, after: number, through: number): Promise<Totals> {
  const [totals] = await db.rows<Totals>(
    `SELECT (SELECT COUNT(*) FROM rmqtx_events WHERE id > ? AND id <= ?),
       (SELECT COUNT(*) FROM rmqtx_sightings WHERE attempt > ? AND attempt <= ?),
       (SELECT COALESCE(SUM(scan_epoch), 0) FROM rmqtx_queues)`,
    [after, through, after, through],
  );
  return totals as Totals;
}

interface Proof {
  readonly span: Span;
  readonly totals: Totals;
}

async function standingProof(ledger: Ledger, name: string): Promise<Proof | undefined> {
  const [row] = await ledger.db.rows<[string]>('SELECT proof FROM rmqtx_proofs WHERE scope = ?', [name]);
  if (row === undefined) return undefined;
  const proof: Proof = JSON.parse(row[0]);
  const totals = await totalsOf(ledger, 0, proof.span.through);
  return totals.every((total, index) => total === proof.totals[index]) ? proof : undefined;
}

/**
 * The scope's spans, or some of them if stopped. The plain ones at its start are saved as one proof: their counts,
 * which stand without another join for as long as the totals are the same.
 */
export async function spansOf(
  ledger: Ledger,
  scope: Scope,
  full: boolean,
  signal?: AbortSignal,
): Promise<Span[]> {
  const name = hash('sha256', scope.topicIds.join());
  const whole = scope.sinceMs === 0;
  const standing = whole && !full ? await standingProof(ledger, name) : undefined;
  const spans = standing === undefined ? [] : [standing.span];
  let proof = standing;
  let growing = whole;
  for await (const { after, through, join } of spansAfter(ledger, scope, standing?.span.through ?? 0)) {
    if (signal?.aborted) break;
    growing &&= through < Number.MAX_SAFE_INTEGER;
    // Counted first, so that a row added during the join spoils the proof rather than hides in it.
    const totals = growing ? await totalsOf(ledger, after, through) : undefined;
    const span = await join();
    spans.push(span);
    growing &&= span.plain;
    if (growing && totals !== undefined) proof = extended(proof, { span, totals });
  }
  if (proof !== standing) await save(ledger, name, proof as Proof);
  return spans;
}

function extended(proof: Proof | undefined, next: Proof): Proof {
  if (proof === undefined) return next;
  const { span, totals } = proof;
  return {
    span: {
      ...span,
      through: next.span.through,
      delivered: span.delivered + next.span.delivered,
      rolledBack: span.rolledBack + next.span.rolledBack,
    },
    totals: [totals[0] + next.totals[0], totals[1] + next.totals[1], totals[2]],
  };
}

function save({ db }: Ledger, name: string, proof: Proof): Promise<unknown> {
  return db.transaction(async (tx) => {
    await tx.run('DELETE FROM rmqtx_proofs WHERE scope = ?', [name]);
    const values = [name, JSON.stringify(proof)];
    await tx.insert({ table: 'rmqtx_proofs', columns: ['scope', 'proof'], values, skipExisting: true });
  });
}
