import type { UserStatement } from '../../db/database.js';
import { at, RmqtxError } from '../../model/errors.js';
import { contentDigest, propertiesDigest } from '../../model/event.js';
import { decisionOf, WORDS, type Word } from '../../model/script.js';
import { conflictError } from '../../model/send-rule.js';
import type { EventSource, SourceEvent } from '../../model/source.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { businessWork } from '../business-sql.js';
import { decideByCommand, type UserCommand } from '../exec.js';
import type { Local } from './flight.js';

/** How a run's local transactions are decided. */
export interface Plan {
  /** Cycled through by position. A row's own word wins. */
  readonly script: readonly Word[];
  readonly sql?: readonly UserStatement[];
  readonly command?: UserCommand;
}

const SCRIPTED = Object.fromEntries(WORDS.map((word) => [word, { kind: 'ledger', word }])) as Record<
  Word,
  Local
>;

export function localFor({ script, sql, command }: Plan, row: SourceEvent, position: number): Local {
  if (command !== undefined) {
    if (row.word === undefined) return { kind: 'external', run: () => decideByCommand(command, row.event) };
    throw new RmqtxError('BAD_INPUT', 'the row has a decision, but with --exec the command decides', {
      hint: 'remove the decision column, or --exec',
    });
  }
  const word = row.word ?? (script[position % script.length] as Word);
  if (sql === undefined || decisionOf(word) === 'rollback') return SCRIPTED[word];
  if (word !== 'unknown') return { kind: 'ledger', word, work: businessWork(sql, row) };
  throw new RmqtxError(
    'BAD_INPUT',
    '--sql cannot go with the decision unknown: a later commit would skip the SQL',
    {
      hint: 'use unknown:commit or unknown:rollback',
    },
  );
}

/** `localFor`, with the row's place in its errors. */
export function localIn(source: EventSource, plan: Plan, row: SourceEvent, position: number): Local {
  try {
    return localFor(plan, row, position);
  } catch (error) {
    throw placed(source, row, error);
  }
}

function placed(source: EventSource, { line }: SourceEvent, error: unknown): unknown {
  return line === undefined ? error : at(`${source.name}, line ${line}`, error);
}

/**
 * Refuses a source, before anything is sent, if the plan can't serve one of its rows, or if one of its keys is in
 * the ledger with another payload. Returns how many rows would be skipped.
 */
export async function checkSource(
  plan: Plan,
  source: EventSource,
  topic: string,
  ledger: Ledger | undefined,
): Promise<number> {
  if (source.total === undefined) return 0;
  const events = (await ledger?.events.any(topic)) ? ledger?.events : undefined;
  if (!events && !plan.sql && !plan.command) return 0;
  let position = 0;
  let known = 0;
  for await (const rows of source.batches()) {
    const actions = await events?.actionsFor(
      rows.map(({ event }) => ({
        event,
        contentDigest: contentDigest(event),
        propertiesDigest: propertiesDigest(event),
      })),
      await events.find(rows.map(({ event }) => event)),
    );
    for (const [index, row] of rows.entries()) {
      localIn(source, plan, row, position++);
      const action = actions?.[index] ?? 'renew';
      if (action === 'conflict') throw placed(source, row, conflictError(row.event));
      if (action !== 'renew') known++;
    }
  }
  return known;
}
