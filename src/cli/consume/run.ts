import type { Command } from 'commander';
import { parseKeyFrom } from '../../inspect/key-from.js';
import { consume, emptySummary, requireTopic } from '../../jobs/consume/consume.js';
import { execHandler, sqlHandler } from '../../jobs/consume/handlers.js';
import type { ConsumeOptions, ConsumeSummary, Handler } from '../../jobs/consume/types.js';
import type { Context } from '../../jobs/context.js';
import { DEFAULT_EXEC_TIMEOUT_MS } from '../../jobs/exec.js';
import type { OtherContentPolicy } from '../../model/consume-rule.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import type { Parked } from '../../store/inbox/failures.js';
import { Inbox } from '../../store/inbox/inbox.js';
import { plural, shellWord } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { requireCommandLine, sqlText } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { monitorOptionsOf } from '../shared/monitoring.js';
import { nextCommand } from '../shared/next-command.js';
import { withContext, withLedger } from '../shared/open.js';
import { note, printResult } from '../shared/output.js';
import { rateText, showProgress } from '../shared/progress.js';
import type { RetryFlags } from '../shared/retries/flags.js';
import { listOrRetryParked, retryAsked } from '../shared/retries/parked.js';
import { stopSignal } from '../shared/stop-signal.js';
import { printEvents } from './print.js';

export interface ConsumeFlags extends RetryFlags {
  group: string;
  keyFrom?: string;
  sql?: string;
  exec?: string;
  execTimeout?: number;
  maxConcurrent?: number;
  untilIdle?: number;
  max?: number;
  fromStart?: true;
  takeOver?: true;
  tag?: string[];
  onOtherContent?: OtherContentPolicy;
}

type Run = (handler: Handler, summary: ConsumeSummary) => Promise<unknown>;

export async function runConsume(command: Command, topic: string, flags: ConsumeFlags): Promise<void> {
  const { group, exec, retryParked } = flags;
  validateTopic(topic);
  validateGroup(group);
  requireCommandLine('--exec', exec);
  const keyFrom = parseKeyFrom(flags.keyFrom ?? 'keys');
  const sql = flags.sql === undefined ? undefined : sqlText('--sql', flags.sql);
  if (flags.parked || (retryParked && sql === undefined && exec === undefined))
    return onlyParked(command, topic, flags);

  const work = async (context: Context): Promise<void> => {
    const { db } = context.ledger;
    const options: Omit<ConsumeOptions, 'handler'> = {
      ...flags,
      ...monitorOptionsOf(command),
      topic,
      keyFrom,
      untilIdleMs: flags.untilIdle,
      backoffMs: flags.backoff,
      signal: stopSignal(),
    };
    const run: Run = async (handler, summary) => {
      if (retryParked) await retryAsked((await Inbox.find(db, topic, group)).failures, flags);
      await consume(context, { ...options, handler }, summary);
      if (summary.filtered && summary.received === 0)
        note(
          `No message had that tag; the group moved past ${plural(summary.filtered, 'other')}. --from-start goes back.`,
        );
      if (summary.expired > 0) exitWith(EXIT.unsettled);
    };
    if (sql === undefined && exec === undefined) return print(command, run);
    const timeoutMs = flags.execTimeout ?? DEFAULT_EXEC_TIMEOUT_MS;
    await apply(
      command,
      run,
      exec === undefined
        ? await sqlHandler(db, sql as string)
        : execHandler({ line: exec, timeoutMs }, flags.maxConcurrent),
    );
    const parked = await (await Inbox.find(db, topic, group)).failures.count('parked');
    const list = nextCommand(command, `consume ${shellWord(topic)} --group ${shellWord(group)} --parked`);
    if (parked > 0) note(`${plural(parked, 'message is', 'messages are')} parked; see why: ${list}`);
  };
  await withContext(command, work, (cluster) => requireTopic(cluster, topic));
}

async function apply(command: Command, run: Run, handler: Handler): Promise<void> {
  const summary = emptySummary();
  const progress = showProgress((elapsedMs) => `Applied ${rateText(summary.applied, undefined, elapsedMs)}`);
  await run(handler, summary).finally(() => progress.stop());
  await printResult(
    formatOf(command),
    summary,
    ['received', 'applied', 'duplicates', 'retrying', 'parked'],
    [summary],
  );
  if (summary.parked > 0) exitWith(EXIT.failed);
}

function print(command: Command, run: Run): Promise<void> {
  return printEvents(formatOf(command), async (handle) => {
    const summary = emptySummary();
    await run({ kind: 'print', handle }, summary);
    const { received, expired, filtered } = summary;
    return { received, expired, filtered };
  });
}

function onlyParked(command: Command, topic: string, flags: ConsumeFlags): Promise<void> {
  return withLedger(command, async ({ db }) => {
    const inbox = await Inbox.find(db, topic, flags.group);
    await listOrRetryParked<Parked>(formatOf(command), inbox.failures, flags, [
      'key',
      'tries',
      'reason',
      'tag',
    ]);
  });
}
