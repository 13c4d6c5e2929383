/** The entry point of a drill's child processes: the ordinary jobs, over ports that can fail on cue. */
import { once } from 'node:events';
import type { Producer } from '../../broker/producer.js';
import type { Transaction } from '../../db/database.js';
import { asRmqtxError } from '../../model/errors.js';
import { ledgerOn } from '../../store/ledger/ledger.js';
import type { Work } from '../../store/ledger/transitions.js';
import { runDaemon } from '../check/daemon.js';
import { consume } from '../consume/consume.js';
import type { ConsumedEvent } from '../consume/types.js';
import type { Context } from '../context.js';
import { openContext } from '../open.js';
import { sendAll } from '../send/send-all.js';
import { faultyDatabase, faultyProducer, lost, overriding } from './faults.js';
import {
  ASSIGNMENT_VARIABLE,
  type Assignment,
  type CheckerRole,
  type ChildError,
  type ConsumerRole,
  EFFECTS_TABLE,
  KEY,
  ORDERS_TABLE,
  type Parent,
  type SenderRole,
} from './role.js';

function childErrorOf(error: unknown): ChildError {
  const { code, message, hint } = asRmqtxError(error);
  return { code, message, hint };
}

function withProducer(context: Context, producer: Producer): Context {
  return { ...context, cluster: overriding(context.cluster, { producer }) };
}

/** The job behind `send`, for one event. */
async function runSender(
  context: Context,
  topic: string,
  { fault, crashAt, silent, decideWithinMs }: SenderRole,
  parent: Parent,
): Promise<void> {
  const work: Work = async (tx) => {
    await tx.run(`INSERT INTO ${ORDERS_TABLE} VALUES (?)`, [KEY]);
    if (fault !== 'work-throws') return;
    parent.tell({ kind: 'fault' });
    throw new Error('the drill broke the local work');
  };
  const event = { topic, key: KEY, body: Buffer.from('rmqtx drill') };
  const { stoppedBy } = await sendAll(
    withProducer(context, faultyProducer(context.cluster.producer, fault, parent)),
    { batches: () => [[{ event }]] },
    {
      decideWithinMs,
      localFor: () => ({ kind: 'ledger', word: silent ? 'unknown:commit' : 'commit', work }),
      onStep: (step) => step === crashAt && process.kill(process.pid, 'SIGKILL'),
      onResult: ({ outcome, error }) =>
        parent.tell({ kind: 'sent', outcome, error: error && childErrorOf(error) }),
    },
  );
  if (stoppedBy !== undefined) throw stoppedBy;
}

/** The job behind `check-daemon`. It runs until the parent kills it. */
async function runChecker(
  context: Context,
  { outage, checksOnly }: CheckerRole,
  parent: Parent,
): Promise<void> {
  const { producer } = context.cluster;
  let checked = false;
  let resumed = false;
  void parent.resumed.then(() => {
    resumed = true;
  });
  // A daemon leaves its group while the ledger is down, so the outage must start with a check in hand.
  const db = faultyDatabase(context.ledger.db, () => outage === true && checked && !resumed);
  const openChecks: Producer['openChecks'] = (onCheck) =>
    producer.openChecks((check) => {
      checked = true;
      onCheck(check);
    });
  const sendHalf: Producer['sendHalf'] = (_half, done) =>
    void setImmediate(done, { kind: 'refused', error: lost("the sweep's half") });
  const faulty = overriding(producer, { openChecks, ...(checksOnly && { sendHalf }) });
  const ledger = await ledgerOn(db, false, context.clock);
  await runDaemon(withProducer({ ...context, ledger }, faulty), {
    observe: (notice) => {
      if (notice.kind === 'swept' && notice.action === 'resent') parent.tell({ kind: 'resent' });
      // An answer whose end request failed will be asked for again.
      if (notice.kind === 'answer' && (notice.answer === 'unknown' || notice.error === undefined)) {
        parent.tell({ kind: 'answer', answer: notice.answer, reason: notice.reason });
      }
    },
  });
}

/** The job behind `consume --sql`, for one message. */
async function runConsumer(
  context: Context,
  topic: string,
  { crash }: ConsumerRole,
  parent: Parent,
): Promise<void> {
  const { cluster, clock } = context;
  let worked = false;
  const db = overriding(context.ledger.db, {
    async transaction(work) {
      const result = await context.ledger.db.transaction(work);
      if (crash && worked) process.kill(process.pid, 'SIGKILL');
      return result;
    },
  });
  const handle = (event: ConsumedEvent, tx: Transaction): Promise<unknown> => {
    worked = true;
    return tx.run(`INSERT INTO ${EFFECTS_TABLE} VALUES (?)`, [event.key]);
  };
  // Over remoting the position commits with the work, so only a rewind brings the message again.
  const fromStart = !crash && cluster.transport === 'remoting';
  const { received, duplicates } = await consume(
    { ...context, ledger: await ledgerOn(db, false, clock) },
    { topic, group: topic, handler: { kind: 'transactional', handle }, max: 1, fromStart },
  );
  parent.tell({ kind: 'consumed', received, duplicates });
}

const { role, connection, ledger, topic } = JSON.parse(process.env[ASSIGNMENT_VARIABLE] ?? '') as Assignment;
const parent: Parent = { tell: (message) => void process.send?.(message), resumed: once(process, 'message') };
// However the parent ends, no child outlives it.
process.once('disconnect', () => process.exit());
if (!process.connected) process.exit();

try {
  const context = await openContext({ ...connection, ledger });
  if (role.kind === 'sender') await runSender(context, topic, role, parent);
  else if (role.kind === 'checker') await runChecker(context, role, parent);
  else await runConsumer(context, topic, role, parent);
  await context.close();
  parent.tell({ kind: 'done' });
} catch (error) {
  parent.tell({ kind: 'error', error: childErrorOf(error) });
}
