import type { Rates, Status } from '../../jobs/status/status.js';
import { STATES, type State } from '../../model/state.js';
import { formatCount, formatDuration, printable, shellWord } from '../../util/text.js';

const MEANING: Readonly<Record<State, string>> = {
  undecided: 'unsettled: the sender has yet to decide',
  held: 'unsettled: waits for rmqtx resolve',
  working: 'unsettled: --exec work of unknown outcome',
  committed: 'unsettled: the broker has yet to confirm',
  acknowledged: 'committed, and confirmed',
  seen: 'committed, and read back from the topic',
  'rolled-back': 'never to be delivered',
  abandoned: 'not committed; unsettled, unless transact or prepare gave it up',
};

function ratesText({ started, committed, rolledBack }: Rates): string {
  const perSecond = (rate: number): string => `${rate < 10 ? rate : formatCount(rate)}/s`;
  return `${perSecond(started)} started, ${perSecond(committed)} committed, ${perSecond(rolledBack)} rolled back`;
}

function checkerLines({ coverage, brokerError }: Status, next: (words: string) => string): string[] {
  if (coverage === undefined) return [brokerError ? `unknown: ${brokerError.message}` : 'unknown'];
  const { checkers, gaps } = coverage;
  return [
    ...gaps.map(({ group, brokers }) => `NONE for group ${group} on ${brokers.join(', ')}`),
    ...(gaps.length > 0 ? [`start one: ${next('check-daemon')}`] : []),
    ...checkers.map(({ clientId, group, brokers }) => `${clientId} for ${group} on ${brokers.join(', ')}`),
  ];
}

function oldestLines({ oldestUnsettled }: Status, next: (words: string) => string): string[] {
  if (oldestUnsettled === undefined) return ['nothing is unsettled'];
  const { topic, key, state, ageMs } = oldestUnsettled;
  const trace = key.startsWith('-') ? [] : [`see: ${next(`trace ${shellWord(topic)} ${shellWord(key)}`)}`];
  return [`${topic} ${key}: ${state}, ${formatDuration(ageMs)} old`, ...trace];
}

/** `next` completes a command for the user to paste. */
export function statusLines(status: Status, next: (words: string) => string): string[] {
  const { ledger, total, unsettled, counts, rates } = status;
  const section = (label: string, lines: readonly string[]): string[] =>
    lines.map((line, index) => `${(index === 0 ? label : '').padEnd(10)}${line}`);
  const width = formatCount(total).length;
  return [
    ...section('Ledger', [ledger]),
    ...section('Events', [`${formatCount(total)}, of which ${formatCount(unsettled)} unsettled`]),
    ...section('Rates', rates ? [ratesText(rates)] : []),
    ...section('Oldest', oldestLines(status, next)),
    ...section('Checkers', checkerLines(status, next)),
    '',
    ...STATES.map(
      (state) => `  ${state.padEnd(14)}${formatCount(counts[state]).padStart(width)}  ${MEANING[state]}`,
    ),
  ].map(printable);
}

/** One reading, for a log. */
export function statusLine(status: Status): string {
  const { atMs, total, unsettled, oldestUnsettled, coverage, brokerError, rates } = status;
  const parts = [
    `${new Date(atMs).toISOString()} ${formatCount(total)} events`,
    `${formatCount(unsettled)} unsettled`,
    oldestUnsettled && `oldest ${formatDuration(oldestUnsettled.ageMs)}`,
    `checkers ${coverage?.checkers.length ?? 'unknown'}`,
    rates && ratesText(rates),
    brokerError?.message,
  ];
  return printable(parts.filter(Boolean).join(', '));
}
