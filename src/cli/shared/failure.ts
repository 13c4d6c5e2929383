import type { Command, CommanderError } from 'commander';
import { asRmqtxError, type ErrorCode, RmqtxError } from '../../model/errors.js';
import { printable } from '../../util/text.js';
import { jsonText } from './output.js';
import { withoutSecrets } from './secrets.js';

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
  const { code, message, hint } = asRmqtxError(failure);
  return { code, message: withoutSecrets(message), hint: hint === undefined ? null : withoutSecrets(hint) };
}

/** Pass `json` only while stdout is still empty: it holds one document. */
export function reportFailure(failure: unknown, json: boolean): void {
  const error = errorDocument(failure);
  const { code, message, hint } = error;
  exitWith(code);
  if (json) process.stdout.write(`${jsonText({ error })}\n`);
  process.stderr.write(`error: ${printable(message)}\n${hint ? `hint:  ${printable(hint)}\n` : ''}`);
}

export function parseFailure(error: CommanderError, program: Command | undefined): RmqtxError {
  const named = program?.commands.find((command) => command.name() === program.args[0]);
  const message = error.message
    .replace(/^error: /, '')
    // What follows the name of a mistyped option is its value, which may be a secret.
    .replace(/^(unknown option '(?:--[\w-]*|-.)).*'/s, "$1'")
    .replace(/\n(?=\(Did you mean)/, ' ');
  const hint = /^unknown option '--(secret|sk)/i.test(message)
    ? 'other users can see flags, so the secret comes from RMQTX_SECRET_KEY or RMQTX_SECRET_KEY_FILE'
    : `see: rmqtx ${named ? `${named.name()} ` : ''}--help`;
  return new RmqtxError('USAGE', message, { hint });
}
