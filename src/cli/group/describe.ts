import type { Command } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { describeGroup } from '../../jobs/group/describe.js';
import { systemClock } from '../../util/clock.js';
import { formatDuration, plural, printable, shellWord } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { withCluster } from '../shared/open.js';
import { note, printResult, printTable, write } from '../shared/output.js';

export async function runDescribe(command: Command, group: string): Promise<void> {
  const found = await withCluster(command, (cluster) =>
    describeGroup({ ...needDirect(cluster, 'group describe'), clock: systemClock }, group),
  );
  const { topics, clients, subscriptions, retries, ordered, deadLetters, gaps } = found;
  const format = formatOf(command);
  if (format === 'table') {
    const settings =
      retries === null
        ? 'settings unknown'
        : `${plural(retries, 'retry', 'retries')}${ordered ? ', in order' : ''}`;
    await write(`${printable(`Group ${group}: ${settings}; ${plural(clients.length, 'client')} online`)}\n`);
    await printTable(
      ['topic', 'filter', 'lag', 'oldest unread', 'retrying', 'dead letters'],
      topics.map(({ topic, lag, oldestUnreadAgeMs: ageMs, retrying, deadLetters: dead }) => [
        topic,
        subscriptions.find((each) => each.topic === topic)?.filter,
        lag ?? 'unknown',
        ageMs === null ? '' : formatDuration(ageMs),
        retrying ?? 'unknown',
        dead ?? 'unknown',
      ]),
    );
    const rows = clients.map(({ clientId, address, language }) => [clientId, address, language]);
    if (rows.length > 0) await printTable(['client', 'address', 'language'], rows);
  } else {
    await printResult(
      format,
      found,
      ['topic', 'lag', 'oldestUnreadAgeMs', 'retrying', 'deadLetters'],
      topics,
    );
  }
  if (deadLetters)
    note(
      `List the dead letters: ${nextCommand(command, `group replay ${shellWord(group)} --all --dry-run`)}`,
    );
  for (const { place, message } of gaps) note(`Could not read ${place}: ${message}`);
  if (gaps.length > 0) exitWith(EXIT.unsettled);
}
