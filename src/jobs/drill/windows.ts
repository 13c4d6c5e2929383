import { systemClock } from '../../util/clock.js';
import type { Expected, Facts } from './facts.js';
import {
  DELIVERIES,
  decisiveAnswer,
  deliveryBy,
  endsBy,
  faultIn,
  firstAnswer,
  outcomeOf,
  send,
  spareHalf,
} from './moves.js';
import type { WindowName } from './names.js';
import { EFFECTS_TABLE } from './role.js';
import type { Stage } from './stage.js';

type Script = AsyncGenerator<Facts>;

export interface FailureWindow {
  /** How many of the broker's passes it waits for. */
  readonly checks: number;
  /** How many claims it waits out. */
  readonly claims?: number;
  /** Whether it makes a consumer group, and waits for a redelivery. */
  readonly consumes?: true;
  readonly fault: Expected;
  readonly recovery: Expected;
  /** Yields what it saw of the fault, then of the recovery. */
  run(stage: Stage): Script;
}

/** Every window ends with its key delivered once, and its local work done once. */
export const RESULT: Expected = { copies: 1, rows: 1, verdict: 'delivered' };

const SHORT_DEADLINE_MS = 1000;
/** A check finds the attempt overdue, unless the sweep has fenced it already. */
const FENCED = ['rollback (fenced)', 'rollback (abandoned)'];

export const WINDOWS: Readonly<Record<WindowName, FailureWindow>> = {
  'half-uncertain': {
    checks: 1,
    fault: { 'reply lost': 'yes' },
    recovery: { sender: 'committed', 'first half': 'rollback (abandoned)' },
    async *run(stage): Script {
      const sender = stage.start({ kind: 'sender', fault: 'half-reply-lost' });
      yield { 'reply lost': await faultIn(sender) };
      yield {
        sender: await outcomeOf(sender),
        'first half': await decisiveAnswer(stage.start({ kind: 'checker' })),
      };
    },
  },

  'exit-before-decision': {
    checks: 1,
    fault: { sender: 'SIGKILL', ledger: 'undecided', rows: 0 },
    recovery: { check: FENCED, copies: 0, rerun: 'committed' },
    async *run(stage): Script {
      const sender = await send(stage, { crashAt: 'after-half', decideWithinMs: SHORT_DEADLINE_MS });
      yield { sender, ledger: await stage.state(), rows: await stage.rows() };
      const check = await decisiveAnswer(stage.start({ kind: 'checker' }));
      yield { check, copies: await stage.copies(), rerun: await send(stage) };
    },
  },

  'exit-after-decision': {
    checks: 1,
    claims: 1,
    fault: { sender: 'SIGKILL', ledger: 'committed', copies: 0 },
    recovery: { daemon: DELIVERIES },
    async *run(stage): Script {
      const sender = await send(stage, { crashAt: 'after-decision' });
      yield { sender, ledger: await stage.state(), copies: await stage.copies() };
      yield { daemon: await deliveryBy(stage.start({ kind: 'checker' })) };
    },
  },

  'end-request-lost': {
    checks: 1,
    claims: 2,
    fault: { 'commit lost': 'yes', ledger: 'committed', copies: 0 },
    recovery: {
      sender: 'committed',
      commits: 1,
      'first half': ['rollback (already-delivered)', 'out of checks'],
    },
    async *run(stage): Script {
      const sender = stage.start({ kind: 'sender', fault: 'commit-lost' });
      const lost = await faultIn(sender);
      const storedMs = systemClock.elapsedMs();
      yield { 'commit lost': lost, ledger: await stage.state(), copies: await stage.copies() };
      yield {
        sender: await outcomeOf(sender),
        commits: endsBy(sender, 'commit'),
        'first half': await spareHalf(stage, storedMs),
      };
    },
  },

  'end-reply-lost': {
    checks: 0,
    claims: 1,
    fault: { 'reply lost': 'yes' },
    recovery: { sender: 'committed', ledger: 'seen', commits: 1 },
    async *run(stage): Script {
      const sender = stage.start({ kind: 'sender', fault: 'commit-reply-lost' });
      yield { 'reply lost': await faultIn(sender) };
      yield {
        sender: await outcomeOf(sender),
        ledger: await stage.state(),
        commits: endsBy(sender, 'commit'),
      };
    },
  },

  'other-ledger': {
    checks: 2,
    fault: { sender: 'unknown', stranger: 'unknown (other-ledger)', copies: 0 },
    recovery: { 'own daemon': 'commit' },
    async *run(stage): Script {
      const stranger = stage.start({ kind: 'checker' }, await stage.strangerLedger());
      const sender = await send(stage, { silent: true });
      yield { sender, stranger: await firstAnswer(stranger), copies: await stage.copies() };
      await stranger.kill();
      yield { 'own daemon': await decisiveAnswer(stage.start({ kind: 'checker', checksOnly: true })) };
    },
  },

  'local-work-throws': {
    checks: 0,
    fault: { thrown: 'yes' },
    recovery: { ledger: 'abandoned', rollbacks: 1, rows: 0, copies: 0, rerun: 'committed' },
    async *run(stage): Script {
      const sender = stage.start({ kind: 'sender', fault: 'work-throws' });
      yield { thrown: await faultIn(sender) };
      await sender.end();
      yield {
        ledger: await stage.state(),
        rollbacks: endsBy(sender, 'rollback'),
        rows: await stage.rows(),
        copies: await stage.copies(),
        rerun: await send(stage),
      };
    },
  },

  'ledger-unavailable': {
    checks: 2,
    fault: { sender: 'unknown', check: 'unknown (ledger-unreadable)' },
    recovery: { 'next check': 'commit' },
    async *run(stage): Script {
      const sender = await send(stage, { silent: true });
      const checker = stage.start({ kind: 'checker', outage: true, checksOnly: true });
      yield { sender, check: await firstAnswer(checker) };
      checker.resume();
      yield { 'next check': await decisiveAnswer(checker) };
    },
  },

  'slow-transaction': {
    checks: 1,
    fault: { stalled: 'yes', check: FENCED },
    recovery: { sender: 'fenced', rows: 0, copies: 0, rerun: 'committed' },
    async *run(stage): Script {
      const sender = stage.start({ kind: 'sender', fault: 'stall', decideWithinMs: SHORT_DEADLINE_MS });
      yield { stalled: await faultIn(sender), check: await decisiveAnswer(stage.start({ kind: 'checker' })) };
      sender.resume();
      yield {
        sender: await outcomeOf(sender),
        rows: await stage.rows(),
        copies: await stage.copies(),
        rerun: await send(stage),
      };
    },
  },

  'consumer-redelivery': {
    checks: 0,
    consumes: true,
    fault: { sender: 'committed', consumer: 'SIGKILL', effects: 1 },
    recovery: { redelivered: 1, skipped: 1, effects: 1 },
    async *run(stage): Script {
      yield {
        sender: await send(stage),
        consumer: await stage.start({ kind: 'consumer', crash: true }).end(),
        effects: await stage.rows(EFFECTS_TABLE),
      };
      const next = stage.start({ kind: 'consumer' });
      const { received, duplicates } = await next.until('a redelivery', () => next.told('consumed')[0]);
      yield { redelivered: received, skipped: duplicates, effects: await stage.rows(EFFECTS_TABLE) };
    },
  },
};
