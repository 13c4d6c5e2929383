import type { Finding } from '../../model/verdict.js';
import { groupBy } from '../../util/collections.js';
import type { Ledger } from '../ledger/ledger.js';

/** Acceptance lasts while this stays the same. */
function fingerprint({ verdict, copies }: Finding): string {
  return `${verdict}:${copies}`;
}

export async function acceptFindings({ db, catalog }: Ledger, findings: readonly Finding[]): Promise<void> {
  if (findings.length === 0) return;
  await db.transaction(async (tx) => {
    for (const finding of findings) {
      const key = [catalog.topicId(finding.topic) as number, finding.key];
      await tx.run('DELETE FROM rmqtx_accepted WHERE topic_id = ? AND business_key = ?', key);
      await tx.run('INSERT INTO rmqtx_accepted VALUES (?, ?, ?)', [...key, fingerprint(finding)]);
    }
  });
}

/** Those of the findings that the user has accepted as they now stand. */
export async function acceptedAmong(
  { db, catalog }: Ledger,
  findings: readonly Finding[],
): Promise<Set<Finding>> {
  const accepted = new Set<Finding>();
  for (const [topic, group] of groupBy(findings, (finding) => finding.topic)) {
    const known = new Map(
      await db.rows<[string, string]>(
        'SELECT business_key, finding FROM rmqtx_accepted WHERE topic_id = ? AND business_key IN (?)',
        [catalog.topicId(topic) as number, group.map(({ key }) => key)],
        'key-lookup',
      ),
    );
    for (const finding of group) if (known.get(finding.key) === fingerprint(finding)) accepted.add(finding);
  }
  return accepted;
}
