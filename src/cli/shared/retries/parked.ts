import type { Format } from '../global-options.js';
import { note, printRow } from '../output.js';
import { RowStream } from '../row-stream.js';
import type { RetryFlags } from './flags.js';

/** An inbox or an outbox. */
interface Parking<Row> {
  parked(): AsyncIterable<Row[]>;
  retryParked(names?: readonly string[]): Promise<number>;
}

export async function retryAsked(parking: Parking<unknown>, { retryParked }: RetryFlags): Promise<number> {
  return retryParked ? parking.retryParked(retryParked === true ? undefined : retryParked) : 0;
}

/** `--parked`, or `--retry-parked` by itself. Neither needs a broker. */
export async function listOrRetryParked<Row extends object>(
  format: Format,
  parking: Parking<Row>,
  flags: RetryFlags,
  columns: readonly (keyof Row & string)[],
): Promise<void> {
  if (flags.retryParked) {
    const row = { retrying: await retryAsked(parking, flags) };
    await printRow(format, row);
    return note(
      row.retrying > 0
        ? 'They are tried by the process that is running, or by the next run.'
        : 'Nothing parked matches.',
    );
  }
  const stream = new RowStream<Row>(format, 'parked', columns);
  for await (const rows of parking.parked()) await stream.print(rows);
  await stream.end();
  if (stream.count === 0) note('Nothing is parked.');
}
