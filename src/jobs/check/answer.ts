import { actionForCheck } from '../../model/check-rule.js';
import { asRmqtxError } from '../../model/errors.js';
import { attemptIn, isMarker } from '../../model/marker.js';
import type { EventState } from '../../model/state.js';
import type { Context } from '../context.js';
import { end, type Settled, settle } from '../settle/settle.js';
import type { Half, Question, Reply } from './checker.js';
import { type AnswerReason, LAST_CHECKS } from './notices.js';

export interface LedgerHalf extends Half {
  readonly messageId: string;
}

type Asked = Question<LedgerHalf>;

/** Answers a batch of checks from the ledger. What can't be decided is `unknown`. */
export async function answerChecks(
  context: Context,
  questions: readonly Asked[],
  replyNow: Reply<LedgerHalf>,
): Promise<void> {
  const open = new Set(questions);
  const reply: Reply<LedgerHalf> = (question, reason, error) => {
    if (open.delete(question)) replyNow(question, reason, error);
  };
  for (const question of questions) {
    if (attemptIn(question.messageId, context.ledger.id) !== undefined) continue;
    reply(question, isMarker(question.messageId) ? 'other-ledger' : 'no-marker');
  }
  try {
    if (open.size > 0) await answerOurs(context, [...open], reply);
  } catch (error) {
    for (const question of open) reply(question, 'ledger-unreadable', asRmqtxError(error));
  }
}

async function answerOurs(
  context: Context,
  questions: readonly Asked[],
  reply: Reply<LedgerHalf>,
): Promise<void> {
  const { ledger } = context;
  const attempts = questions.map(({ messageId }) => attemptIn(messageId, ledger.id) as number);
  const events = await ledger.events.find(questions);
  const moved = events.filter((event, index) => event !== undefined && event.attempt !== attempts[index]);
  const history = await ledger.events.history(moved.map((event) => (event as EventState).id));
  const past = new Set(history.map(({ attempt }) => attempt));
  const nowMs = await ledger.db.nowMs();

  const rollBack = async (question: Asked, reason: AnswerReason): Promise<void> => {
    const result = await end(question.handle, 'rollback');
    reply(question, reason, result.kind === 'failed' ? result.error : undefined);
  };
  const rollbacks: Promise<void>[] = [];
  const toFence: [Asked, EventState][] = [];
  const toSettle: [Asked, EventState][] = [];
  for (const [index, question] of questions.entries()) {
    const attempt = attempts[index] as number;
    const event = events[index];
    const action = actionForCheck({ attempt, event, superseded: past.has(attempt) }, nowMs);
    if (action.kind === 'unknown') reply(question, action.reason);
    else if (action.kind === 'rollback') rollbacks.push(rollBack(question, action.reason));
    else (action.kind === 'fence' ? toFence : toSettle).push([question, event as EventState]);
  }
  await Promise.all(rollbacks);

  if (toFence.length > 0) {
    const moves = toFence.map(([, { id, attempt }]) => ({ id, attempt, transition: 'fence' as const }));
    const { moved } = await ledger.writer.write({ moves });
    await Promise.all(
      toFence.map(([question], index) =>
        moved[index]?.kind === 'moved' ? rollBack(question, 'fenced') : reply(question, 'overtaken'),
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
    if (result.kind === 'seen') reply(question, 'already-delivered');
    else if (result.kind === 'failed') reply(question, 'cannot-settle', result.error);
    else if (result.kind !== 'committed') reply(question, 'claimed');
    else reply(question, result.verified ? 'committed' : 'committed-unverified');
  }
}
