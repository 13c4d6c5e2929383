import type { Command } from 'commander';
import { remainder, runDaemon } from '../../jobs/check/daemon.js';
import type { HeldKeyOptions } from '../../jobs/check/held-keys.js';
import { DEFAULT_EXEC_CONCURRENCY, decideByCommand } from '../../jobs/exec.js';
import { plural } from '../../util/text.js';
import { requireCommandLine } from '../shared/flags.js';
import { nextCommand } from '../shared/next-command.js';
import { withContext } from '../shared/open.js';
import type { DaemonFlags, Mode } from './mode.js';

export function ledgerMode(command: Command, flags: DaemonFlags): Mode {
  const { checkExec: line, checkExecTimeout: timeoutMs = 10_000, untilSettled } = flags;
  requireCommandLine('--check-exec', line);
  const onUnknown = flags.onUnknown === 'hold' ? undefined : flags.onUnknown;
  const heldKeys: HeldKeyOptions | undefined = line
    ? {
        ask: (event) => decideByCommand({ line, timeoutMs }, event),
        concurrency: flags.checkExecConcurrency ?? DEFAULT_EXEC_CONCURRENCY,
        rollbackAfterMs: flags.checkRollbackAfter,
      }
    : undefined;
  const left: Mode['left'] = { unsettled: null, held: null };
  return {
    database: 'ledger',
    commandMs: heldKeys && timeoutMs,
    left,
    serve: (run, log) =>
      withContext(command, async (context) => {
        await runDaemon(context, { ...flags, ...run, onUnknown, heldKeys });
        Object.assign(left, await remainder(context, onUnknown).catch(() => undefined));
        if (!untilSettled || !left.held) return;
        const next = nextCommand(command, 'resolve TOPIC KEY --commit');
        const message = `${plural(left.held, 'key is', 'keys are')} held until you decide: ${next}`;
        log.write({ level: 'warn', event: 'held', message, fields: { count: left.held } });
      }),
  };
}
