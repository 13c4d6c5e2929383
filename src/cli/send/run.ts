import type { Command } from 'commander';
import { prepareUserSql } from '../../db/user-sql.js';
import type { Context } from '../../jobs/context.js';
import { DEFAULT_EXEC_CONCURRENCY, DEFAULT_EXEC_TIMEOUT_MS } from '../../jobs/exec.js';
import type { Local } from '../../jobs/send/flight.js';
import { checkSource, localIn, type Plan } from '../../jobs/send/plan.js';
import { transactionalQueues, validateSendGroup } from '../../jobs/send/route.js';
import { emptySummary, type SendAllOptions, type SendSummary, sendAll } from '../../jobs/send/send-all.js';
import { parseWord } from '../../model/script.js';
import type { EventSource, SourceEvent } from '../../model/source.js';
import { validateTopic } from '../../model/validate.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/text.js';
import { requireCommandLine, sqlText } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { withAnyLedger, withContext } from '../shared/open.js';
import { note, printResult } from '../shared/output.js';
import { rateText, showProgress } from '../shared/progress.js';
import { settingsOf } from '../shared/settings.js';
import { stopSignal } from '../shared/stop-signal.js';
import type { SendFlags } from './command.js';
import { sourceOf } from './source.js';
import { printSummary } from './summary.js';

const WAIT_TIMEOUT_MS = 600_000;
const PROMPT_DECIDE_WITHIN_MS = 300_000;

export async function runSend(command: Command, topic: string, given: SendFlags): Promise<void> {
  validateTopic(topic);
  validateSendGroup(given.group, settingsOf(command).endpoints);
  requireCommandLine('--exec', given.exec);
  const script = (given.script ?? 'commit').split(',').map(parseWord);
  const prompts = given.interactive ? await import('./prompts.js') : undefined;
  const flags = prompts === undefined ? given : await prompts.askForEvent(given);
  const source = await sourceOf(topic, flags);
  const sql = flags.sql === undefined ? undefined : sqlText('--sql', flags.sql);

  /** Everything that can be refused before the first write. */
  const check = async (ledger: Ledger | undefined): Promise<{ plan: Plan; known: number }> => {
    const plan = {
      script,
      sql:
        sql === undefined || ledger === undefined
          ? undefined
          : await prepareUserSql(ledger.db, '--sql', sql, 'change'),
      command:
        flags.exec === undefined
          ? undefined
          : { line: flags.exec, timeoutMs: flags.execTimeout ?? DEFAULT_EXEC_TIMEOUT_MS },
    };
    return { plan, known: await checkSource(plan, source, topic, ledger) };
  };
  if (flags.dryRun) {
    const { known } = await withAnyLedger(command, check, { mayBeMissing: true });
    return dryRun(command, source, known);
  }

  await withContext(
    command,
    async (context) => {
      const { plan } = await check(context.ledger);
      const local = (row: SourceEvent, position: number): Local =>
        prompts ? { kind: 'ask', ask: prompts.askForDecision } : localIn(source, plan, row, position);
      const startMs = performance.now();
      const signal = stopSignal();
      const summary = await send(context, source, flags, local, signal);
      const elapsedMs = performance.now() - startMs;
      await printSummary(command, context, {
        topic,
        group: flags.group,
        source,
        summary,
        elapsedMs,
        stopped: signal.aborted,
      });
    },
    (cluster) =>
      transactionalQueues(cluster, topic, {
        clock: systemClock,
        onOutage: ({ message }) => note(`Waiting: ${message}`),
      }),
  );
}

async function send(
  context: Context,
  source: EventSource,
  flags: SendFlags,
  localFor: (row: SourceEvent, position: number) => Local,
  signal: AbortSignal,
): Promise<SendSummary> {
  const summary = emptySummary();
  let describe = (elapsedMs: number): string => `Sent ${rateText(summary.total, source.total, elapsedMs)}`;
  const progress = flags.interactive ? undefined : showProgress((elapsedMs) => describe(elapsedMs));
  const options: SendAllOptions = {
    localFor,
    signal,
    group: flags.group,
    decideWithinMs: flags.decideWithin ?? (flags.interactive ? PROMPT_DECIDE_WITHIN_MS : undefined),
    maxInFlight: flags.maxInFlight ?? (flags.exec === undefined ? undefined : DEFAULT_EXEC_CONCURRENCY),
    onStep: flags.crashAt && ((step) => step === flags.crashAt && process.kill(process.pid, 'SIGKILL')),
    waitMs: flags.wait ? (flags.timeout ?? WAIT_TIMEOUT_MS) : undefined,
    onWait(commits) {
      describe = () => `Waiting for the broker to check ${plural(commits, 'commit')}`;
      if (progress === undefined) note(describe(0));
    },
  };
  return sendAll(context, source, options, summary).finally(() => progress?.stop());
}

async function dryRun(command: Command, source: EventSource, known: number): Promise<void> {
  let total = source.total ?? 0;
  if (source.total === undefined) for await (const rows of source.batches()) total += rows.length;
  const row = { total, wouldSend: total - known, wouldSkip: known };
  await printResult(formatOf(command), { dryRun: true, ...row }, ['total', 'wouldSend', 'wouldSkip'], [row]);
}
