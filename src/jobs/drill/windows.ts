import { systemClock } from '../../util/clock.js';
import type { Facts, Fixture } from './fixture.js';
import type { WindowName } from './names.js';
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
} from './observe.js';
import { EFFECTS_TABLE } from './role.js';

type Script = AsyncGenerator<Facts>;

/** A list allows any one of its values. */
export type Expected = Readonly<Record<string, string | number | readonly string[]>>;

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
  run(fixture: Fixture): Script;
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
    async *run(fixture): Script {
      const sender = fixture.start({ kind: 'sender', fault: 'half-reply-lost' });
      yield { 'reply lost': await faultIn(sender) };
      yield {
        sender: await outcomeOf(sender),
        'first half': await decisiveAnswer(fixture.start({ kind: 'checker' })),
      };
    },
  },

  'exit-before-decision': {
    checks: 1,
    fault: { sender: 'SIGKILL', ledger: 'undecided', rows: 0 },
    recovery: { check: FENCED, copies: 0, rerun: 'committed' },
    async *run(fixture): Script {
      const sender = await send(fixture, { crashAt: 'after-half', decideWithinMs: SHORT_DEADLINE_MS });
      yield { sender, ledger: await fixture.state(), rows: await fixture.rows() };
      const check = await decisiveAnswer(fixture.start({ kind: 'checker' }));
      yield { check, copies: await fixture.copies(), rerun: await send(fixture) };
    },
  },

  'exit-after-decision': {
    checks: 1,
    claims: 1,
    fault: { sender: 'SIGKILL', ledger: 'committed', copies: 0 },
    recovery: { daemon: DELIVERIES },
    async *run(fixture): Script {
      const sender = await send(fixture, { crashAt: 'after-decision' });
      yield { sender, ledger: await fixture.state(), copies: await fixture.copies() };
      yield { daemon: await deliveryBy(fixture.start({ kind: 'checker' })) };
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
    async *run(fixture): Script {
      const sender = fixture.start({ kind: 'sender', fault: 'commit-lost' });
      const lost = await faultIn(sender);
      const storedMs = systemClock.elapsedMs();
      yield { 'commit lost': lost, ledger: await fixture.state(), copies: await fixture.copies() };
      yield {
        sender: await outcomeOf(sender),
        commits: endsBy(sender, 'commit'),
        'first half': await spareHalf(fixture, storedMs),
      };
    },
  },

  'end-reply-lost': {
    checks: 0,
    claims: 1,
    fault: { 'reply lost': 'yes' },
    recovery: { sender: 'committed', ledger: 'seen', commits: 1 },
    async *run(fixture): Script {
      const sender = fixture.start({ kind: 'sender', fault: 'commit-reply-lost' });
      yield { 'reply lost': await faultIn(sender) };
      yield {
        sender: await outcomeOf(sender),
        ledger: await fixture.state(),
        commits: endsBy(sender, 'commit'),
      };
    },
  },

  'other-ledger': {
    checks: 2,
    fault: { sender: 'unknown', stranger: 'unknown (other-ledger)', copies: 0 },
    recovery: { 'own daemon': 'commit' },
    async *run(fixture): Script {
      const stranger = fixture.start({ kind: 'checker' }, await fixture.strangerLedger());
      const sender = await send(fixture, { silent: true });
      yield { sender, stranger: await firstAnswer(stranger), copies: await fixture.copies() };
      await stranger.kill();
      yield { 'own daemon': await decisiveAnswer(fixture.start({ kind: 'checker', checksOnly: true })) };
    },
  },

  'local-work-throws': {
    checks: 0,
    fault: { thrown: 'yes' },
    recovery: { ledger: 'abandoned', rollbacks: 1, rows: 0, copies: 0, rerun: 'committed' },
    async *run(fixture): Script {
      const sender = fixture.start({ kind: 'sender', fault: 'work-throws' });
      yield { thrown: await faultIn(sender) };
      await sender.end();
      yield {
        ledger: await fixture.state(),
        rollbacks: endsBy(sender, 'rollback'),
        rows: await fixture.rows(),
        copies: await fixture.copies(),
        rerun: await send(fixture),
      };
    },
  },

  'ledger-unavailable': {
    checks: 2,
    fault: { sender: 'unknown', check: 'unknown (ledger-unreadable)' },
    recovery: { 'next check': 'commit' },
    async *run(fixture): Script {
      const sender = await send(fixture, { silent: true });
      const checker = fixture.start({ kind: 'checker', outage: true, checksOnly: true });
      yield { sender, check: await firstAnswer(checker) };
      checker.resume();
      yield { 'next check': await decisiveAnswer(checker) };
    },
  },

  'slow-transaction': {
    checks: 1,
    fault: { stalled: 'yes', check: FENCED },
    recovery: { sender: 'fenced', rows: 0, copies: 0, rerun: 'committed' },
    async *run(fixture): Script {
      const sender = fixture.start({ kind: 'sender', fault: 'stall', decideWithinMs: SHORT_DEADLINE_MS });
      yield {
        stalled: await faultIn(sender),
        check: await decisiveAnswer(fixture.start({ kind: 'checker' })),
      };
      sender.resume();
      yield {
        sender: await outcomeOf(sender),
        rows: await fixture.rows(),
        copies: await fixture.copies(),
        rerun: await send(fixture),
      };
    },
  },

  'consumer-redelivery': {
    checks: 0,
    consumes: true,
    fault: { sender: 'committed', consumer: 'SIGKILL', effects: 1 },
    recovery: { redelivered: 1, skipped: 1, effects: 1 },
    async *run(fixture): Script {
      yield {
        sender: await send(fixture),
        consumer: await fixture.start({ kind: 'consumer', crash: true }).end(),
        effects: await fixture.rows(EFFECTS_TABLE),
      };
      const next = fixture.start({ kind: 'consumer' });
      const { received, duplicates } = await next.until('a redelivery', () => next.told('consumed')[0]);
      yield { redelivered: received, skipped: duplicates, effects: await fixture.rows(EFFECTS_TABLE) };
    },
  },
};
