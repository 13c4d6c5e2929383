import type { Alert } from '../jobs/check/alerts.js';
import { quote } from '../model/errors.js';
import { formatCount, plural, printable } from '../util/text.js';

/** WeCom has the lowest limit, 2,048 bytes, and disarming its markup can double a sample. */
const SAMPLE_BYTES = 850;

function headline({ kind, count }: Alert, host: string): string {
  if (kind === 'test') return `rmqtx on ${host}: this is a test alert.`;
  return kind === 'discarded'
    ? `rmqtx on ${host}: the broker discarded ${plural(count, 'half', 'halves')}. Run rmqtx reconcile to see what is still owed.`
    : `rmqtx on ${host}: ${plural(count, 'half is', 'halves are')} near the broker's check limit. Run rmqtx status, and decide held keys with rmqtx resolve.`;
}

/** Always has the word rmqtx, which a robot's keyword filter can ask for. */
export function alertLines(alert: Alert, host: string): string[] {
  const samples = alert.events.map(({ topic, key }) => printable(`${topic} ${quote(key)}`));
  while (Buffer.byteLength(samples.join()) > SAMPLE_BYTES) samples.pop();
  const more = alert.count - samples.length;
  return [headline(alert, host), ...samples, ...(more > 0 ? [`and ${formatCount(more)} more`] : [])];
}
