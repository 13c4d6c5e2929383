import { collect } from '../broker/remoting/client.js';
import { type Running, until } from '../support/cli.js';
import { orders } from '../support/orders.js';

/** Records a commit and its acknowledgement, as if the broker had then lost the message. */
export function loseCommit({ withLedger }, key) {
  return withLedger(({ db }) =>
    db.run(
      'UPDATE rmqtx_events SET state = 4, claim_ms = 1, updated_ms = updated_ms - 5000 WHERE business_key = ?',
      [key],
    ),
  );
}

export async function settledOrders(context, count, script) {
  const shop = await orders(context);
  await shop.send('--count', String(count), '--body', 'created', '--script', script);
  await until(async () => (await shop.reconcile()).code === 0);
  // If a check overtook an end, the broker holds a spare copy of the half, and only a checker retires it.
  let daemon: Running | undefined;
  await until(async () => {
    const halves = await collect(shop.cluster.direct.reader.pendingHalves('broker-a', shop.topic));
    if (halves.some(({ checks }) => checks > 0)) daemon ??= shop.cli.start(['check-daemon']);
    return halves.length === 0;
  });
  await daemon?.kill();
  return shop;
}
