import type { Command } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { validateOwnGroup } from '../../jobs/provision/apply.js';
import { createGroup, deleteGroup, listGroups } from '../../jobs/provision/groups.js';
import { type GroupSpec, MAX_RETRIES } from '../../model/provision.js';
import { examples, integer } from '../shared/flags.js';
import { formatOf, offerYaml, wantsYaml } from '../shared/global-options.js';
import { withCluster } from '../shared/open.js';
import { printResult, printYaml } from '../shared/output.js';
import { confirm } from '../shared/prompt.js';
import { defineDescribe, defineReplay } from './incident.js';

const RESULTS = { create: 'created', update: 'updated', none: 'unchanged', refused: 'refused' } as const;

export function define(command: Command): void {
  examples(
    command,
    'rmqtx group create stock-service',
    'rmqtx group list',
    'rmqtx group describe stock-service',
  );

  const list = offerYaml(command.command('list'))
    .description("list consumer groups, without RocketMQ's own")
    .action(async () => {
      const groups = await withCluster(command, (cluster) =>
        listGroups(needDirect(cluster, 'listing groups')),
      );
      if (!wantsYaml(command))
        return printResult(formatOf(command), { groups }, ['group', 'retries', 'ordered'], groups);
      const specs = groups.map(({ group, retries, ordered }) => [group, { retries, ordered }]);
      await printYaml({ groups: Object.fromEntries(specs) });
    });
  examples(list, 'rmqtx group list', 'rmqtx group list -o yaml >> rmqtx.yaml');

  defineDescribe(command);

  examples(command.command('create'), 'rmqtx group create stock-service --retries 5')
    .description('create a consumer group on every master, or change the settings given; safe to repeat')
    .argument('<group>')
    .option(
      '--retries <count>',
      'before a message becomes a dead letter (default: 16)',
      integer(0, MAX_RETRIES),
    )
    .option('--ordered', 'deliver messages in order')
    .option('--no-ordered', 'deliver them in any order (default)')
    .action(async (group: string, spec: GroupSpec) => {
      const { action, brokers, detail } = await withCluster(command, (cluster) =>
        createGroup(needDirect(cluster, 'creating a group'), group, spec),
      );
      const row = { group, result: RESULTS[action], detail };
      await printResult(formatOf(command), { ...row, brokers }, ['group', 'result', 'detail'], [row]);
    });

  examples(command.command('delete'), 'rmqtx group delete stock-service --yes')
    .description('delete a consumer group, with its offsets, retries and dead letters')
    .argument('<group>')
    .option('--yes', 'do not ask')
    .action(async (group: string, { yes }: { yes?: boolean }) => {
      validateOwnGroup(group);
      if (!yes) await confirm(`delete group ${group}, with its offsets, retries and dead letters`);
      const brokers = await withCluster(command, (cluster) =>
        deleteGroup(needDirect(cluster, 'deleting a group'), group),
      );
      const row = { group, result: brokers.length > 0 ? 'deleted' : 'absent' };
      await printResult(formatOf(command), { ...row, brokers }, ['group', 'result'], [row]);
    });

  defineReplay(command);
}
