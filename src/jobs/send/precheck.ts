import { contentDigest, type EventKey, propertiesDigest } from '../../model/event.js';
import { actionForSend, conflictError } from '../../model/send-rule.js';
import type { EventSource } from '../../model/source.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { placed } from './plan.js';

/** Refuses a source if one of its keys is in the ledger with another payload. Returns how many would be skipped. */
export async function checkAgainstLedger(
  ledger: Ledger,
  topic: string,
  source: EventSource,
): Promise<number> {
  if (source.total === undefined || !(await ledger.events.any(topic))) return 0;
  let known = 0;
  for await (const rows of source.batches()) {
    const found = await ledger.events.find(rows.map(({ event }): EventKey => event));
    for (const [index, row] of rows.entries()) {
      const { event } = row;
      const existing = found[index];
      if (existing === undefined) continue;
      const digests = { contentDigest: contentDigest(event), propertiesDigest: propertiesDigest(event) };
      const action = actionForSend(existing, digests);
      if (action === 'conflict') throw placed(source, row, conflictError(event));
      if (action !== 'renew') known++;
    }
  }
  return known;
}
