import type { Command } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { parseKeyFrom } from '../../inspect/key-from.js';
import type { Half } from '../../jobs/check/checker.js';
import { onlineText, whyText } from '../../jobs/check/monitoring.js';
import { answerFor } from '../../jobs/check/reasons.js';
import type { Policy, Service } from '../../jobs/check/stand-in/service.js';
import { runStandIn } from '../../jobs/check/stand-in/stand-in.js';
import { owedDiscards, previewAnswers } from '../../jobs/check/stand-in/survey.js';
import { prepareTable } from '../../jobs/check/stand-in/table.js';
import { asRmqtxError, quote } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { explained } from '../../monitor/log.js';
import { systemClock as clock } from '../../util/clock.js';
import { formatDuration, plural, shellWord } from '../../util/text.js';
import { exitWith, refuseUsage } from '../shared/failure.js';
import { sqlText } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { withCluster, withDatabase } from '../shared/open.js';
import { note, printResult } from '../shared/output.js';
import { settingsOf } from '../shared/settings.js';
import type { DaemonFlags, Mode } from './mode.js';

function required(flag: string, value: string | undefined): string {
  if (value) return value;
  refuseUsage(
    `standing in for a service needs ${flag}`,
    'give all of --group, --topic, --db and --check-sql; see: rmqtx check-daemon --help',
  );
}

/** Refuses what can be refused before anything is opened. */
function requestOf(command: Command, flags: DaemonFlags) {
  const sql = sqlText('--check-sql', required('--check-sql', flags.checkSql));
  const topic = required('--topic', flags.topic);
  const group = required('--group', flags.group);
  const location = required('--db', settingsOf(command).db);
  const { keyFrom: place = 'keys', tag } = flags;
  validateTopic(topic);
  validateGroup(group);
  if (tag === '') refuseUsage('--tag is empty', 'give a tag, or leave it out');
  const keyFrom = parseKeyFrom(place);
  const policy: Policy = {
    minAgeMs: flags.minAge ?? 60_000,
    rollbackAfterMs: flags.onMissing === 'unknown' ? undefined : flags.onMissing,
    lookBackMs: flags.lookBack,
    retireOtherContent: flags.onOtherContent === 'rollback',
  };
  const withService = (work: (service: Service) => Promise<void>): Promise<void> =>
    withDatabase(location, { readOnly: true }, async (db) => {
      const askTable = await prepareTable(db, sql, clock);
      return withCluster(command, (cluster) =>
        work({
          ...needDirect(cluster, '--check-sql'),
          cluster,
          clock,
          topic,
          group,
          tag,
          keyFrom,
          db,
          askTable,
        }),
      );
    });
  const words = ['--topic', topic, '--group', group, ...(tag ? ['--tag', tag] : []), '--key-from', place]
    .map(shellWord)
    .join(' ');
  const resume = `While a stand-in is running: ${nextCommand(command, `half resume ${words} --all`)}`;
  const discardsText = (halves: readonly Half[]): string => {
    const samples = halves.slice(0, 3).map(({ key }) => quote(key));
    return `the broker discarded the halves of ${plural(halves.length, 'key')} that may still be owed, such as ${samples.join(', ')}. ${resume}`;
  };
  return { topic, group, policy, withService, discardsText };
}

export function standInMode(command: Command, flags: DaemonFlags): Mode {
  const { topic, group, policy, withService, discardsText } = requestOf(command, flags);
  const left: Mode['left'] = { unsettled: null, discarded: null };
  return {
    database: 'database',
    advice: {
      'near-limit': "The stand-in's log says why they get no answer.",
      discarded: `Revive those that are owed with rmqtx half resume --topic ${topic} --group ${group}.`,
    },
    left,
    serve: (run, log) =>
      withService(async (service) => {
        left.unsettled = (await runStandIn(service, { ...flags, ...policy, ...run })) ?? null;
        if (!flags.untilSettled) return;
        try {
          // A discarded half is no longer pending, yet it isn't settled.
          const owed = await owedDiscards(service, policy, run.signal);
          if (run.signal.aborted) return;
          left.discarded = owed.length;
          const fields = { count: owed.length };
          if (owed.length > 0)
            log.write({ level: 'warn', event: 'discarded', message: discardsText(owed), fields });
        } catch (error) {
          const message = `discarded halves could not be looked for: ${explained(asRmqtxError(error))}`;
          if (!run.signal.aborted) log.write({ level: 'warn', event: 'blind', message });
        }
      }),
  };
}

export function showAnswers(command: Command, flags: DaemonFlags): Promise<void> {
  const { topic, group, policy, withService, discardsText } = requestOf(command, flags);
  return withService(async (service) => {
    const { online, discarded, ...preview } = await previewAnswers(service, policy);
    const answers = preview.answers.map(({ key, tag = null, messageId, bornMs, reason, error }) => {
      if (error !== undefined) exitWith(error.code);
      const ageMs = Math.max(0, clock.nowMs() - bornMs);
      return {
        topic,
        key,
        tag,
        messageId,
        ageMs,
        answer: answerFor(reason),
        reason,
        detail: whyText({ reason, error }),
      };
    });
    const format = formatOf(command);
    if (format !== 'table') {
      const document = { dryRun: true, online, answers, discarded: discarded.map(({ key }) => key) };
      await printResult(
        format,
        document,
        ['topic', 'key', 'tag', 'messageId', 'ageMs', 'answer', 'reason', 'detail'],
        answers,
      );
    } else if (answers.length > 0) {
      const rows = answers.map((each) => ({ ...each, age: formatDuration(each.ageMs), why: each.detail }));
      await printResult(format, {}, ['key', 'tag', 'age', 'answer', 'why'], rows);
    }
    note(
      answers.length > 0
        ? 'Dry run: the broker was told nothing.'
        : `${group} has no pending half on ${topic}.`,
    );
    if (online.length > 0)
      note(`${onlineText(group, online)}; a stand-in waits for that to end, unless given --alongside.`);
    if (discarded.length > 0) note(`warning: ${discardsText(discarded)}`);
  });
}
