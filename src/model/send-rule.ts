import { quote, RmqtxError } from './errors.js';
import type { EventKey } from './event.js';
import type { EventState } from './state.js';

export type SendAction = 'conflict' | 'renew' | 'settle' | 'skip';

/** What sending means for a key that the ledger already has. */
export function actionForSend(
  existing: EventState,
  payload: { contentDigest: number; propertiesDigest: number },
): SendAction {
  // Nothing was published, and no half of an abandoned attempt can ever commit, so the payload may change.
  if (existing.state === 'abandoned') return 'renew';
  if (
    existing.contentDigest !== payload.contentDigest ||
    existing.propertiesDigest !== payload.propertiesDigest
  ) {
    return 'conflict';
  }
  if (existing.state === 'undecided') return 'renew';
  return existing.state === 'committed' ? 'settle' : 'skip';
}

export function conflictError({ topic, key }: EventKey): RmqtxError {
  return new RmqtxError(
    'KEY_CONFLICT',
    `key ${quote(key)} is already in the ledger for ${topic} with another body, tag or properties`,
    { hint: 'a key names one event for good: send the same payload, or use a new key' },
  );
}
