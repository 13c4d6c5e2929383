import type { Command } from 'commander';
import { answerFor } from '../../../jobs/check/stand-in/rule.js';
import { brokersOf, type Service } from '../../../jobs/check/stand-in/service.js';
import { runStandIn, type StandInNotice } from '../../../jobs/check/stand-in/stand-in.js';
import { owedDiscards } from '../../../jobs/check/stand-in/survey.js';
import { asRmqtxError } from '../../../model/errors.js';
import { explained } from '../../../monitor/entries.js';
import { Log } from '../../../monitor/log.js';
import { EXIT, exitWith } from '../../shared/failure.js';
import { formatOf } from '../../shared/global-options.js';
import { printRow } from '../../shared/output.js';
import { lifetimeOf, whenReachable } from '../lifetime.js';
import { discardsText } from './discards.js';
import { showAnswers } from './dry-run.js';
import { logStandIn } from './entries.js';
import { withService } from './open.js';
import type { StandInFlags } from './options.js';
import { requestOf } from './request.js';

export async function runStandInCommand(command: Command, flags: StandInFlags): Promise<void> {
  const request = requestOf(command, flags);
  const { policy, group } = request;
  if (flags.dryRun) return withService(command, request, (service) => showAnswers(command, service, policy));

  const { untilSettled, alongside, maxConcurrent, maxQueued } = flags;
  const format = formatOf(command);
  const log = new Log((flags.logFormat ?? format).startsWith('json'));
  const logNotice = logStandIn(log, group);
  const counts = { commit: 0, rollback: 0, unknown: 0 };
  const left: Record<'unsettled' | 'discarded', number | null> = { unsettled: null, discarded: null };
  const observe = (notice: StandInNotice): void => {
    if (notice.kind === 'ruling') counts[answerFor(notice.reason)]++;
    logNotice(notice);
  };
  const setExitCode = (): void => {
    const settled = left.unsettled === 0 && left.discarded === 0;
    if (untilSettled && !settled && !lifetime.interrupted.aborted) exitWith(EXIT.unsettled);
  };
  const lifetime = lifetimeOf({ timeoutMs: flags.timeout }, log, setExitCode);
  const { signal } = lifetime;

  async function reportDiscards(service: Service, stop: AbortSignal): Promise<void> {
    try {
      const keys = await owedDiscards(service, policy, stop);
      if (stop.aborted) return;
      left.discarded = keys.length;
      if (keys.length === 0) return;
      const message = discardsText(command, keys);
      log.write({ level: 'warn', event: 'discarded', message, fields: { count: keys.length } });
    } catch (error) {
      const message = `discarded halves could not be looked for: ${explained(asRmqtxError(error))}`;
      if (!stop.aborted) log.write({ level: 'warn', event: 'blind', message });
    }
  }

  const serve = (): Promise<void> =>
    withService(command, request, async (service) => {
      // First, so that a cluster that is away is reported once and not by each task.
      await brokersOf(service);
      const options = { ...policy, untilSettled, alongside, maxConcurrent, maxQueued, observe, signal };
      const ended = new AbortController();
      const running = runStandIn(service, options).finally(() => ended.abort());
      if (!untilSettled) return void (await Promise.all([running, reportDiscards(service, ended.signal)]));
      left.unsettled = (await running) ?? null;
      // A discarded half is no longer pending, yet it isn't settled.
      await reportDiscards(service, signal);
    });
  try {
    await (untilSettled
      ? serve()
      : whenReachable(lifetime, (notice) => notice.kind === 'membership' && observe(notice), serve));
  } finally {
    log.flush();
  }
  await printRow(format, { ...counts, ...left });
  setExitCode();
}
