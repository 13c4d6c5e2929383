import type { State } from '../../model/state.js';
import { type Entry, explained } from '../../monitor/log.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Backlog } from '../../store/ledger/events.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { formatDuration, plural } from '../../util/text.js';
import { type Answer, LAST_CHECKS, type Notice } from './notices.js';
import { isStuck, reasonText } from './reasons.js';

/** What each kind of alert tells its reader to do. */
export type Advice = Readonly<Record<'near-limit' | 'discarded', string>>;

const LEDGER_ADVICE: Advice = {
  'near-limit': 'Run rmqtx status, and decide held keys with rmqtx resolve.',
  discarded: 'Run rmqtx reconcile to see what is still owed.',
};

const COUNTERS = {
  foreign_checks: "Checks for other producers' halves.",
  near_limit_checks: 'Unknown answers to halves on their last checks.',
  dropped_checks: 'Checks beyond --max-queued.',
  discarded_halves: "This checker's halves that a broker gave up on.",
};

const SWEPT = {
  fenced: 'fenced, since its sender never decided',
  seen: 'found on the topic',
  resent: 'sent again by the sweep',
  'resent-unverified': 'sent again by the sweep, without a look at the topic',
  'resolved-commit': 'held, and now decided as commit',
  'resolved-rollback': 'held, and now decided as rollback',
} as const;

/** Turns a checker's notices into log entries, health, metrics and alerts. */
export class CheckMonitor {
  readonly answers = { commit: 0, rollback: 0, unknown: 0 };
  private readonly counts = new Map<string, number>();
  private readonly swept: Record<string, number> = {};
  private readonly latency: ReturnType<Monitor['histogram']>;
  private databaseUp = false;
  private brokers = 0;

  constructor(
    private readonly monitor: Monitor,
    private readonly database: 'ledger' | 'database' = 'ledger',
    private readonly advice = LEDGER_ADVICE,
  ) {
    monitor.beat();
    monitor.setProblems('brokers', 'starting');
    monitor.metric('checks_total', 'Checks, by answer.', () => this.answers, 'answer');
    for (const [name, help] of Object.entries(COUNTERS)) {
      monitor.metric(`${name}_total`, help, () => this.counts.get(name) ?? 0);
    }
    monitor.metric(`${database}_up`, `1 while the ${database} can be used.`, () => Number(this.databaseUp));
    monitor.metric('registered_brokers', 'Masters or proxies that send checks here.', () => this.brokers);
    this.latency = monitor.histogram('check_duration_seconds', "From a check's arrival to its answer.");
  }

  opened(location: string): void {
    const message = `using the ${this.database} at ${location}`;
    this.monitor.log.write({
      level: 'info',
      event: 'started',
      message,
      fields: { [this.database]: location },
    });
    this.databaseUp = true;
  }

  /** The backlog comes from the ledger at each scrape, so that it survives a restart. */
  watchLedger({ db, events }: Ledger): void {
    const { monitor } = this;
    const unsettled = async () =>
      Object.fromEntries([...(await events.backlog())].map(([state, { count }]) => [state, count]));
    const oldestAge = async () => {
      const [backlog, nowMs] = await Promise.all([events.backlog(), db.nowMs()]);
      return Math.max(0, nowMs - (oldestStartedMs(backlog) ?? nowMs)) / 1000;
    };
    monitor.metric('unsettled_events', 'Unsettled events in the ledger, by state.', unsettled, 'state');
    monitor.metric('oldest_unsettled_age_seconds', 'The age of the oldest unsettled event, or 0.', oldestAge);
    monitor.metric('swept_events_total', 'Events finished without a check.', () => this.swept, 'action');
    this.opened(db.location);
  }

  observe(notice: Notice): void {
    const { monitor } = this;
    const entry = entryFor(notice);
    if (notice.kind === 'membership') monitor.log.state(notice.kind, entry);
    else if (notice.kind === 'trouble') monitor.log.state(notice.task, entry);
    else monitor.log.write(entry);
    if (notice.kind === 'answer') this.answered(notice);
    else if (notice.kind === 'dropped') this.count('dropped_checks', notice.count);
    else if (notice.kind === 'swept') this.swept[notice.action] = (this.swept[notice.action] ?? 0) + 1;
    else if (notice.kind === 'discarded') {
      this.count('discarded_halves');
      monitor.alert('discarded', notice, this.advice.discarded);
    } else if (notice.kind === 'membership') {
      this.brokers = notice.joined.length;
      monitor.beat();
      monitor.setProblems('brokers', ...notice.failures.map(({ message }) => message));
    } else if (notice.kind === 'ledger' || notice.kind === 'database') {
      const { kind, error } = notice;
      this.databaseUp = error === undefined;
      monitor.setProblems(kind, ...(error ? [`the ${kind} is down: ${error.message}`] : []));
      if (this.databaseUp) monitor.setProblems('brokers', 'rejoining the group');
    }
  }

  private answered(answer: Answer): void {
    this.answers[answer.answer]++;
    this.latency?.observe(answer.latencyMs / 1000);
    if (isForeign(answer)) this.count('foreign_checks');
    if (!isNearLimit(answer)) return;
    this.count('near_limit_checks');
    this.monitor.alert('near-limit', answer, this.advice['near-limit']);
  }

  private count(name: keyof typeof COUNTERS, by = 1): void {
    this.counts.set(name, (this.counts.get(name) ?? 0) + by);
  }
}

export function oldestStartedMs(backlog: ReadonlyMap<State, Backlog>): number | undefined {
  const times = [...backlog.values()].flatMap((each) => each.oldestStartedMs ?? []);
  return times.length === 0 ? undefined : Math.min(...times);
}

export function onlineText(group: string, clientIds: readonly string[]): string {
  const more = clientIds.length > 1 ? ` and ${plural(clientIds.length - 1, 'other')}` : '';
  return `${group} is online as ${clientIds[0]}${more}`;
}

export function whyText({ reason, error }: Pick<Answer, 'reason' | 'error'>): string {
  return error === undefined ? reasonText(reason) : `${reasonText(reason)}; ${explained(error)}`;
}

function isForeign({ reason }: Answer): boolean {
  return ['no-marker', 'other-ledger', 'other-topic', 'other-tag'].includes(reason);
}

function isNearLimit(answer: Answer): boolean {
  return answer.answer === 'unknown' && (answer.checksLeft ?? Infinity) <= LAST_CHECKS && !isForeign(answer);
}

function entryFor(notice: Notice): Entry {
  const { kind: event, ...rest } = { ...notice, error: undefined, failures: undefined };
  const fields = notice.kind === 'answer' ? { ...rest, latencyMs: Math.round(notice.latencyMs) } : rest;
  const tag = 'tag' in notice && notice.tag ? ` [${notice.tag}]` : '';
  const about = 'key' in notice ? `${notice.topic} ${notice.key || '(no key)'}${tag}: ` : '';
  const [level, text] = describe(notice);
  return { level, event, message: about + text, fields };
}

function describe(notice: Notice): [Entry['level'], string] {
  switch (notice.kind) {
    case 'answer': {
      const { answer, reason, checksLeft = 0, error } = notice;
      const limit = isNearLimit(notice)
        ? `; ${plural(checksLeft, 'check')} left before the broker discards it`
        : '';
      const warns = limit || error || isStuck(reason) || reason === 'committed-unverified';
      return [warns ? 'warn' : 'info', `${answer} (${whyText(notice)})${limit}`];
    }
    case 'swept':
      return [notice.action === 'resent-unverified' ? 'warn' : 'info', SWEPT[notice.action]];
    case 'stuck':
      return ['warn', `cannot be finished yet: ${explained(notice.error)}`];
    case 'discarded':
      return ['warn', `its half was discarded by ${notice.broker}`];
    case 'asked':
      return notice.reason === undefined
        ? ['info', `--check-exec decided ${notice.outcome}`]
        : ['warn', `still held: ${notice.reason}`];
    case 'dropped':
      return ['warn', `${plural(notice.count, 'check')} went past --max-queued; the broker will ask again`];
    case 'blind':
      return ['warn', notice.reason];
    case 'trouble':
      return ['warn', `${notice.task} failed, and will be tried again: ${explained(notice.error)}`];
    case 'ledger':
    case 'database':
      return notice.error
        ? ['error', `the ${notice.kind} is down, so this daemon leaves the group: ${explained(notice.error)}`]
        : ['info', `the ${notice.kind} is back`];
    case 'membership': {
      const { joined, groups, failures } = notice;
      const state =
        joined.length > 0 ? `registered as ${groups.join(', ')} on ${joined.join(', ')}` : 'not registered';
      return [failures.length > 0 ? 'warn' : 'info', [state, ...failures.map(explained)].join('; ')];
    }
    case 'service-online':
      return [
        'info',
        `${onlineText(notice.group, notice.clientIds)}, so this stand-in stays out of the group`,
      ];
    case 'service-gone':
      return ['info', `${notice.group} has no other producer online`];
    case 'short-window':
      return [
        'warn',
        `${notice.broker} discards a half after about ${formatDuration(notice.windowMs)}, before it reaches --min-age; lower that, or use rmqtx half resume afterwards`,
      ];
  }
}
