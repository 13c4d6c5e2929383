import type { Command } from 'commander';
import { findCheckers } from '../../../inspect/checkers.js';
import { answerFor } from '../../../jobs/check/stand-in/rule.js';
import { brokersOf, type Policy, type Service } from '../../../jobs/check/stand-in/service.js';
import { owedDiscards, previewAnswers } from '../../../jobs/check/stand-in/survey.js';
import { formatDuration } from '../../../util/text.js';
import { exitWith } from '../../shared/failure.js';
import { formatOf } from '../../shared/global-options.js';
import { note, printResult } from '../../shared/output.js';
import { discardsText } from './discards.js';
import { onlineText, why } from './entries.js';

export async function showAnswers(command: Command, service: Service, policy: Policy): Promise<void> {
  const { topic, group, clock } = service;
  const { checkers } = await findCheckers(service, await brokersOf(service), [group]);
  const online = checkers.map(({ clientId }) => clientId);
  const rulings = await previewAnswers(service, policy, 'pendingHalves');
  const answers = [...rulings].map(([{ messageId, bornMs }, ruling]) => {
    if (ruling.error !== undefined) exitWith(ruling.error.code);
    const { key, reason } = ruling;
    const ageMs = Math.max(0, clock.nowMs() - bornMs);
    return { topic, key, messageId, ageMs, answer: answerFor(reason), reason, detail: why(ruling) };
  });
  const pending = new Set(answers.map(({ key }) => key));
  const discarded = (await owedDiscards(service, policy)).filter((key) => !pending.has(key));

  const format = formatOf(command);
  if (format !== 'table') {
    const columns = ['topic', 'key', 'messageId', 'ageMs', 'answer', 'reason', 'detail'] as const;
    await printResult(format, { dryRun: true, online, answers, discarded }, columns, answers);
  } else if (answers.length > 0) {
    const rows = answers.map((each) => ({ ...each, age: formatDuration(each.ageMs), why: each.detail }));
    await printResult(format, {}, ['key', 'age', 'answer', 'why'], rows);
  }
  note(
    answers.length > 0
      ? 'Dry run: the broker was told nothing.'
      : `${group} has no pending half on ${topic}.`,
  );
  if (online.length > 0)
    note(`${onlineText(group, online)}; a stand-in waits for that to end, unless given --alongside.`);
  if (discarded.length > 0) note(`warning: ${discardsText(command, discarded)}`);
}
