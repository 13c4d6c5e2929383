import { randomUUID } from 'node:crypto';
import { RmqtxError } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import { pollUntil } from '../../util/retry.js';
import type { Turn } from '../groups.js';
import { REPLY, REQUEST } from './codes.js';
import { jsonBody } from './frame.js';
import type { Masters } from './masters.js';

/** Built into every broker, and its clients share out no queues, so one more disturbs none. */
const GROUP = 'TOOLS_CONSUMER';
const HEARTBEAT_MS = 20_000;
const POLL_MS = 200;
/** A broker drops a request that has waited for 200 ms, so a dead holder's last ones are over by then. */
const SETTLE_MS = 1000;

export async function clientIdsOf(
  masters: Masters,
  broker: string,
  consumerGroup: string,
): Promise<string[]> {
  const acceptRemark = 'no consumer for this group';
  const reply = await masters.ask(broker, REQUEST.consumerIds, { consumerGroup }, { acceptRemark });
  return reply.code === REPLY.ok ? (jsonBody<{ consumerIdList?: string[] }>(reply).consumerIdList ?? []) : [];
}

/**
 * Joins a group under an id that starts with the name, and has the turn once no other such id is listed. Of
 * two that meet, the one with the greater id steps back. A broker's own queue locks would outlive a killed
 * process by a minute.
 */
export async function takeTurn(
  masters: Masters,
  broker: string,
  name: string,
  signal?: AbortSignal,
): Promise<Turn> {
  const prefix = `rmqtx@${name}@`;
  const clientID = prefix + randomUUID();
  const consumer = { groupName: GROUP, consumeType: 'CONSUME_ACTIVELY', messageModel: 'CLUSTERING' };
  const body = JSON.stringify({ clientID, consumerDataSet: [{ ...consumer, subscriptionDataSet: [] }] });
  const connection = masters.connection(broker);
  const join = (): Promise<unknown> => masters.ask(broker, REQUEST.heartbeat, {}, { body });
  const leave = (): Promise<unknown> =>
    masters.ask(broker, REQUEST.unregister, { clientID, consumerGroup: GROUP });
  const heartbeat = setInterval(() => void (held && join().catch(() => {})), HEARTBEAT_MS).unref();
  let held = false;
  const release = async (): Promise<void> => {
    held = false;
    clearInterval(heartbeat);
    // Otherwise the turn ends with the connection.
    await leave().catch(() => {});
  };
  try {
    const alone = await pollUntil({ clock: systemClock, intervalMs: POLL_MS, signal }, async () => {
      await join();
      const ids = (await clientIdsOf(masters, broker, GROUP)).filter((id) => id.startsWith(prefix));
      if (ids.some((id) => id < clientID)) await leave();
      if (ids.length > 0) return ids.every((id) => id === clientID);
      throw new RmqtxError('BROKER_ERROR', `broker ${broker} does not list the clients of ${GROUP}`, {
        hint: `create that group: rmqtx group create ${GROUP}`,
      });
    });
    if (!alone) throw new RmqtxError('ABORTED', `stopped while another process had the turn for ${name}`);
    held = true;
    await systemClock.sleep(SETTLE_MS);
  } catch (error) {
    await release();
    throw error;
  }
  return {
    get held() {
      return held && masters.connection(broker) === connection;
    },
    release,
  };
}
