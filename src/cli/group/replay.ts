import type { Command } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { parseKeyFrom } from '../../inspect/key-from.js';
import { tagsOf } from '../../jobs/consume/event.js';
import { type Replayed, type ReplayOptions, replayDeadLetters } from '../../jobs/group/replay.js';
import { quote, RmqtxError } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/text.js';
import { endWithFailure } from '../consume/print.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { withCluster } from '../shared/open.js';
import { note } from '../shared/output.js';
import { confirm } from '../shared/prompt.js';
import { RowStream } from '../shared/row-stream.js';
import { stopSignal } from '../shared/stop-signal.js';

export interface ReplayFlags {
  all?: true;
  topic?: string;
  tag?: string[];
  keyFrom?: string;
  dryRun?: true;
  yes?: true;
}

export async function runReplay(
  command: Command,
  group: string,
  keys: string[],
  flags: ReplayFlags,
): Promise<void> {
  const { all = false, topic, dryRun = false, yes } = flags;
  if (all === keys.length > 0) {
    throw new RmqtxError('USAGE', 'name some keys, or give --all', {
      hint: 'list the dead letters with --all --dry-run',
    });
  }
  const stream = new RowStream<Replayed>(formatOf(command), 'letters', ['topic', 'key', 'tag', 'outcome']);
  const options: ReplayOptions = {
    ...{ group, topic, dryRun, keys: all ? undefined : keys, tags: tagsOf(flags.tag) },
    keyFrom: parseKeyFrom(flags.keyFrom ?? 'keys'),
    onLetters: (letters) => stream.print(letters),
  };
  await withCluster(command, async (cluster) => {
    const ports = { ...needDirect(cluster, 'group replay'), clock: systemClock };
    if (!dryRun && !yes) {
      const { counts } = await replayDeadLetters(ports, { ...options, dryRun: true, onLetters() {} });
      if (counts['to-replay'] > 0)
        await confirm(`replay ${plural(counts['to-replay'], 'dead letter')} to group ${group}`);
      else Object.assign(options, { dryRun: true });
    }
    const { counts, notFound } = await replayDeadLetters(ports, { ...options, signal: stopSignal() });
    await stream.end({ group, counts, notFound });
    const [verb, count] = dryRun ? ['Would replay', counts['to-replay']] : ['Replayed', counts.replayed];
    const before = counts['already-replayed'];
    note(
      `${verb} ${plural(count, 'dead letter')}${before > 0 ? `; ${plural(before, 'was', 'were')} replayed before` : ''}.`,
    );
    for (const key of notFound)
      note(`No dead letter has the key ${quote(key)}; if it is not in KEYS, add --key-from.`);
    if (notFound.length + counts.unreadable > 0) exitWith(EXIT.failed);
  }).catch((error: unknown) => endWithFailure(stream, error));
}
