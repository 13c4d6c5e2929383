import type { Check, Handle } from '../../broker/producer.js';
import { actionForCheck } from '../../model/check-rule.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import { attemptIn, isMarker } from '../../model/marker.js';
import type { EventState } from '../../model/state.js';
import type { Context } from '../context.js';
import { end, type Settled, settle } from '../settle/settle.js';
import type { Answer, AnswerReason, Observer } from './notices.js';

/** A check without its half's body, which a long queue couldn't afford to keep. */
export interface Question {
  readonly topic: string;
  readonly key: string;
  readonly messageId: string;
  readonly broker: string | undefined;
  readonly handle: Handle;
  readonly checksLeft: number | undefined;
  readonly arrivedMs: number;
}

/** With this few checks left, a half is close to being discarded. */
export const LAST_CHECKS = 2;

export function questionFrom(
  { half, broker, handle, checks }: Check,
  checkMax: number,
  arrivedMs: number,
): Question {
  const checksLeft = checks === undefined ? undefined : Math.max(0, checkMax - checks);
  return {
    topic: half.topic,
    key: half.keys,
    messageId: half.messageId,
    broker,
    handle,
    checksLeft,
    arrivedMs,
  };
}

type Reply = (question: Question, answer: Answer['answer'], reason: AnswerReason, error?: RmqtxError) => void;

/** Answers a batch of checks, each exactly once, and never throws: what can't be decided is `unknown`. */
export async function answerChecks(
  context: Context,
  questions: readonly Question[],
  observe: Observer,
): Promise<void> {
  const open = new Set(questions);
  const reply: Reply = (question, answer, reason, error) => {
    if (!open.delete(question)) return;
    const { topic, key, checksLeft, arrivedMs } = question;
    const latencyMs = context.clock.elapsedMs() - arrivedMs;
    observe({ kind: 'answer', topic, key, answer, reason, checksLeft, latencyMs, error });
  };
  for (const question of questions) {
    if (attemptIn(question.messageId, context.ledger.id) !== undefined) continue;
    reply(question, 'unknown', isMarker(question.messageId) ? 'other-ledger' : 'no-marker');
  }
  try {
    if (open.size > 0) await answerOurs(context, [...open], reply);
  } catch (error) {
    for (const question of open) reply(question, 'unknown', 'ledger-unreadable', asRmqtxError(error));
  }
}

async function answerOurs(context: Context, questions: readonly Question[], reply: Reply): Promise<void> {
  const { ledger } = context;
  const attempts = questions.map(({ messageId }) => attemptIn(messageId, ledger.id) as number);
  const events = await ledger.events.find(questions);
  const moved = events.filter((event, index) => event !== undefined && event.attempt !== attempts[index]);
  const history = await ledger.events.history(moved.map((event) => (event as EventState).id));
  const past = new Set(history.map(({ attempt }) => attempt));
  const nowMs = await ledger.db.nowMs();

  const rollBack = async (question: Question, reason: AnswerReason): Promise<void> => {
    const result = await end(question.handle, 'rollback');
    reply(question, 'rollback', reason, result.kind === 'failed' ? result.error : undefined);
  };
  const rollbacks: Promise<void>[] = [];
  const toFence: [Question, EventState][] = [];
  const toSettle: [Question, EventState][] = [];
  for (const [index, question] of questions.entries()) {
    const attempt = attempts[index] as number;
    const event = events[index];
    const action = actionForCheck({ attempt, event, superseded: past.has(attempt) }, nowMs);
    if (action.kind === 'unknown') reply(question, 'unknown', action.reason);
    else if (action.kind === 'rollback') rollbacks.push(rollBack(question, action.reason));
    else (action.kind === 'fence' ? toFence : toSettle).push([question, event as EventState]);
  }
  await Promise.all(rollbacks);

  if (toFence.length > 0) {
    const moves = toFence.map(([, { id, attempt }]) => ({ id, attempt, transition: 'fence' as const }));
    const { moved } = await ledger.writer.write({ moves });
    await Promise.all(
      toFence.map(([question], index) =>
        moved[index]?.kind === 'moved'
          ? rollBack(question, 'fenced')
          : reply(question, 'unknown', 'overtaken'),
      ),
    );
  }

  const results = await settle(
    context,
    toSettle.map(([{ handle, broker, checksLeft }, event]) => ({
      event,
      inHand: { handle, broker },
      lastChance: event.state === 'committed' && checksLeft !== undefined && checksLeft < LAST_CHECKS,
    })),
  );
  for (const [index, [question]] of toSettle.entries()) {
    const result = results[index] as Settled;
    if (result.kind === 'seen') reply(question, 'rollback', 'already-delivered');
    else if (result.kind === 'failed') reply(question, 'unknown', 'cannot-settle', result.error);
    else if (result.kind !== 'committed') reply(question, 'unknown', 'claimed');
    else reply(question, 'commit', result.verified ? 'committed' : 'committed-unverified');
  }
}
