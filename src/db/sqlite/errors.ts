import { messageOf, RmqtxError } from '../../model/errors.js';

function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}

export function isBusy(error: unknown): boolean {
  return codeOf(error).startsWith('SQLITE_BUSY');
}

export function corruptFile(path: string, reason: string, cause?: unknown): RmqtxError {
  return new RmqtxError('LEDGER_CORRUPT', `${path} is damaged, or is not a SQLite database: ${reason}`, {
    hint: 'check the path; if it is right, keep the file and restore a backup',
    cause,
  });
}

export function sqliteError(path: string, cause: unknown): RmqtxError {
  if (cause instanceof RmqtxError) return cause;
  const code = codeOf(cause);
  const message = `${path}: ${messageOf(cause)}`;
  if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) return corruptFile(path, messageOf(cause), cause);
  if (isBusy(cause)) {
    const hint = 'another process holds a long transaction on this file; let it finish';
    return new RmqtxError('DATABASE_UNREACHABLE', message, { hint, cause });
  }
  if (/^SQLITE_(FULL|IOERR|READONLY|CANTOPEN|PERM)/.test(code)) {
    const hint =
      'check the free space and permissions of the file and its folder, then run the command again';
    return new RmqtxError('DATABASE_ERROR', message, { hint, cause });
  }
  return new RmqtxError('DATABASE_ERROR', messageOf(cause), { cause });
}
