import type { Command, CommanderError } from 'commander';
import { asRmqtxError, type ErrorCode, RmqtxError } from '../../model/errors.js';
import { printable } from '../../util/text.js';

export const EXIT = {
  ok: 0,
  failed: 1,
  usage: 2,
  faults: 3,
  unsettled: 4,
  unreachable: 5,
  denied: 6,
} as const;

const EXIT_FOR: Readonly<Record<ErrorCode, number>> = {
  USAGE: EXIT.usage,
  BAD_INPUT: EXIT.usage,
  KEY_CONFLICT: EXIT.usage,
  ALREADY_DECIDED: EXIT.usage,
  TOPIC_NOT_FOUND: EXIT.usage,
  TOPIC_MISMATCH: EXIT.usage,
  LEDGER_NOT_FOUND: EXIT.usage,
  LEDGER_FORMAT: EXIT.usage,
  LEDGER_CORRUPT: EXIT.usage,
  WRONG_CLUSTER: EXIT.usage,
  UNSUPPORTED: EXIT.usage,
  BROKER_UNREACHABLE: EXIT.unreachable,
  DATABASE_UNREACHABLE: EXIT.unreachable,
  PERMISSION_DENIED: EXIT.denied,
  BROKER_ERROR: EXIT.failed,
  PROTOCOL_ERROR: EXIT.failed,
  DATABASE_ERROR: EXIT.failed,
  FENCED: EXIT.failed,
  ABORTED: EXIT.failed,
  FAILED: EXIT.failed,
};

const PRECEDENCE: readonly number[] = [
  EXIT.usage,
  EXIT.faults,
  EXIT.denied,
  EXIT.unreachable,
  EXIT.failed,
  EXIT.unsettled,
];

/** Sets the exit code, unless one that matters more is already set. */
export function exitWith(reason: number | ErrorCode): void {
  const code = typeof reason === 'number' ? reason : EXIT_FOR[reason];
  process.exitCode = PRECEDENCE.find((each) => each === code || each === process.exitCode) ?? EXIT.ok;
}

export function refuseUsage(message: string, hint: string): never {
  throw new RmqtxError('USAGE', message, { hint });
}

/** A failure as every JSON document shows it. */
export function errorDocument(failure: unknown): { code: ErrorCode; message: string; hint: string | null } {
  const { code, message, hint = null } = asRmqtxError(failure);
  return { code, message, hint };
}

/** Pass `json` only while stdout is still empty: it holds one document. */
export function reportFailure(failure: unknown, json: boolean): void {
  const error = errorDocument(failure);
  const { code, message, hint } = error;
  exitWith(code);
  if (json) process.stdout.write(`${JSON.stringify({ error })}\n`);
  process.stderr.write(`error: ${printable(message)}\n${hint ? `hint:  ${printable(hint)}\n` : ''}`);
}

export function parseFailure(error: CommanderError, program: Command | undefined): RmqtxError {
  const named = program?.commands.find((command) => command.name() === program.args[0]);
  return new RmqtxError('USAGE', error.message.replace(/^error: /, '').replace('\n', ' '), {
    hint: `see: rmqtx ${named ? `${named.name()} ` : ''}--help`,
  });
}
