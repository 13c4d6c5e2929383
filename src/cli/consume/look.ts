import type { Command } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { parseKeyFrom } from '../../inspect/key-from.js';
import { look } from '../../jobs/consume/look.js';
import { systemClock } from '../../util/clock.js';
import { formatOf } from '../shared/global-options.js';
import { withCluster } from '../shared/open.js';
import { note } from '../shared/output.js';
import { stopSignal } from '../shared/stop-signal.js';
import { printEvents } from './print.js';

export interface LookFlags {
  keyFrom?: string;
  key?: string[];
  tag?: string[];
  since?: number;
  follow?: true;
  untilIdle?: number;
  max?: number;
}

export async function runLook(command: Command, topic: string, flags: LookFlags): Promise<void> {
  const { key: keys, tag, since: sinceMs, max } = flags;
  const keyFrom = parseKeyFrom(flags.keyFrom ?? 'keys');
  const untilIdleMs = flags.follow ? Number.POSITIVE_INFINITY : flags.untilIdle;
  await withCluster(command, (cluster) =>
    printEvents(formatOf(command), async (print) => {
      const { received, otherTags } = await look(
        { ...needDirect(cluster, 'consume without --group'), clock: systemClock },
        {
          topic,
          keyFrom,
          keys,
          tag,
          sinceMs,
          max,
          untilIdleMs,
          signal: stopSignal(),
          print,
          onOutage: ({ message }) => note(`waiting: ${message}`),
        },
      );
      if (received > 0) return { received };
      if (otherTags.size > 0)
        note(`No message has that tag. Tags present: ${[...otherTags].sort().join(', ')}`);
      else if (keys && !flags.keyFrom)
        note('No message has that key in its KEYS; if it is elsewhere, add --key-from.');
      else note('No messages.');
      return { received };
    }),
  );
}
