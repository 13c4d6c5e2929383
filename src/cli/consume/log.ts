import type { ConsumeNotice } from '../../jobs/consume/types.js';
import { plural } from '../../util/text.js';
import { failureLine } from '../shared/retries/log.js';

export function lineFor(notice: ConsumeNotice): string {
  switch (notice.kind) {
    case 'failed':
      return failureLine(notice.key, notice.reason, notice.tries, notice.waitMs);
    case 'queues':
      return `reading ${notice.held} of ${plural(notice.total, 'queue')}`;
    case 'resumed':
      return 'going on from the offsets that the broker holds for this group; --from-start reads everything';
    case 'rewritten':
      return `${notice.queue} no longer holds what was read from it; reading it again from its start`;
    case 'expired':
      return `${notice.queue}: the broker deleted ${plural(notice.count, 'message')} before this group read that far`;
    case 'outage':
      return `waiting: ${notice.error.message}`;
    case 'unreported':
      return `the broker was not told of the group's progress: ${notice.error.message}`;
  }
}
