import type { UserStatement } from '../../db/database.js';
import { at, RmqtxError } from '../../model/errors.js';
import { decisionOf, WORDS, type Word } from '../../model/script.js';
import type { EventSource, SourceEvent } from '../../model/source.js';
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

export function placed(source: EventSource, { line }: SourceEvent, error: unknown): unknown {
  return line === undefined ? error : at(`${source.name}, line ${line}`, error);
}

/** Refuses a source that has a row which the plan can't serve, before anything is sent. */
export async function checkAgainstPlan(plan: Plan, source: EventSource): Promise<void> {
  if (source.total === undefined || (plan.sql === undefined && plan.command === undefined)) return;
  let position = 0;
  for await (const rows of source.batches()) {
    for (const row of rows) {
      try {
        localFor(plan, row, position++);
      } catch (error) {
        throw placed(source, row, error);
      }
    }
  }
}
