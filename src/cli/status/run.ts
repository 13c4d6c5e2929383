import type { Command } from 'commander';
import { readStatus, type Status, watchStatus } from '../../jobs/status/status.js';
import { RmqtxError } from '../../model/errors.js';
import { STATES } from '../../model/state.js';
import { systemClock } from '../../util/clock.js';
import { reportFailure } from '../shared/failure.js';
import { type Format, formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { withCluster, withLedger } from '../shared/open.js';
import { csvLines, jsonText, write } from '../shared/output.js';
import { stopSignal } from '../shared/stop-signal.js';
import { showLive } from './screen.js';
import { statusLine, statusLines } from './text.js';

export interface StatusFlags {
  watch?: true;
  interval?: number;
}

const MIN_INTERVAL_MS = 100;

export async function runStatus(command: Command, { watch, interval }: StatusFlags): Promise<void> {
  const format = formatOf(command);
  if (watch && format === 'json') {
    throw new RmqtxError('USAGE', '--watch never ends, so it cannot print one JSON document', {
      hint: 'use -o jsonl for a line a reading',
    });
  }
  if (interval !== undefined && (!watch || interval < MIN_INTERVAL_MS)) {
    throw new RmqtxError('USAGE', `--interval needs --watch, and at least ${MIN_INTERVAL_MS}ms`, {
      hint: 'for example: rmqtx status --watch --interval 5s',
    });
  }
  const linesOf = (status: Status): string[] => statusLines(status, (words) => nextCommand(command, words));
  await withLedger(command, (ledger) =>
    withCluster(command, async (cluster) => {
      const context = { ledger, cluster, clock: systemClock };
      if (watch) return follow(watchStatus(context, interval ?? 1000, stopSignal()), format, linesOf);
      const status = await readStatus(context);
      await write(
        format === 'table' ? `${linesOf(status).join('\n')}\n` : await record(status, format, true),
      );
      // Listing the checkers takes a grant that a sender's account lacks, and the output says that they are unknown.
      if (status.brokerError && status.brokerError.code !== 'PERMISSION_DENIED')
        reportFailure(status.brokerError, false);
    }),
  );
}

async function follow(
  readings: AsyncIterable<Status>,
  format: Format,
  linesOf: (status: Status) => string[],
): Promise<void> {
  if (format === 'table' && process.stdout.isTTY) {
    return showLive(readings, (status) => [
      ...linesOf(status),
      '',
      `${new Date(status.atMs).toISOString()}  Ctrl-C to quit`,
    ]);
  }
  let first = true;
  // A write is how we learn that the reader, such as `head`, has gone.
  let gone = false;
  process.stdout.once('error', () => {
    gone = true;
  });
  for await (const status of readings) {
    if (gone) return;
    await write(format === 'table' ? `${statusLine(status)}\n` : await record(status, format, first));
    first = false;
  }
}

async function record(status: Status, format: Format, withHead: boolean): Promise<string> {
  const { atMs, coverage, brokerError, oldestUnsettled, rates, ...rest } = status;
  const time = new Date(atMs).toISOString();
  if (format === 'csv') {
    const head = ['time', 'total', ...STATES, 'oldestAgeMs', 'checkers'];
    const counts = STATES.map((state) => rest.counts[state]);
    const row = [time, rest.total, ...counts, oldestUnsettled?.ageMs, coverage?.checkers.length];
    return csvLines(withHead ? [head, row] : [row]);
  }
  const document = {
    time,
    ...rest,
    oldestUnsettled: oldestUnsettled ?? null,
    checkers: coverage?.checkers ?? null,
    withoutChecker: coverage?.gaps ?? null,
    brokerError: brokerError ? { code: brokerError.code, message: brokerError.message } : null,
    rates,
  };
  return `${jsonText(document)}\n`;
}
