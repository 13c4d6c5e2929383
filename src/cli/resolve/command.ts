import type { Command } from 'commander';
import { RmqtxError } from '../../model/errors.js';
import { validateKey, validateTopic } from '../../model/validate.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { excludes } from '../shared/flag-rules.js';
import { examples } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { withContext } from '../shared/open.js';
import { printResult } from '../shared/output.js';

export function define(command: Command): void {
  command
    .description(
      'Decide keys that only you can decide: a scripted unknown, or --exec work of unknown outcome.',
    )
    .argument('<topic>')
    .argument('<key...>')
    .option('--commit', 'commit held keys, and deliver them')
    .option('--rollback', 'roll undecided keys back for good')
    .action(async (topic: string, keys: string[], flags: { commit?: true; rollback?: true }) => {
      if (!flags.commit && !flags.rollback) {
        throw new RmqtxError('USAGE', 'resolve needs a decision', { hint: 'add --commit or --rollback' });
      }
      validateTopic(topic);
      keys.forEach(validateKey);
      const decision = flags.commit ? 'commit' : 'rollback';
      const { resolve } = await import('../../jobs/settle/resolve.js');
      const resolved = await withContext(command, (context) => resolve(context, topic, keys, decision));
      const problems = resolved.some(({ problem }) => problem) ? (['problem'] as const) : [];
      await printResult(
        formatOf(command),
        { topic, resolved },
        ['key', 'decision', 'changed', 'settled', ...problems],
        resolved,
      );
      if (resolved.some((each) => each.decision !== decision)) exitWith(EXIT.failed);
      if (resolved.some(({ settled }) => !settled)) exitWith(EXIT.unsettled);
    });
  excludes(command, '--commit', '--rollback');
  examples(command, 'rmqtx resolve Orders order-3 order-6 --commit');
}
