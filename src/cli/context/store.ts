import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import envPaths from 'env-paths';
import { messageOf, quote, RmqtxError } from '../../model/errors.js';
import { isSaved, type Saved, TEXT_FIELDS, withoutBlanks } from './saved.js';

/** Stands for no context at all. */
export const NONE = 'none';

// A file for each context, so that commands running at once need no lock.
const FOLDER = join(envPaths('rmqtx', { suffix: '' }).config, 'contexts');
const CURRENT = join(FOLDER, 'current');
const NAME = /^[\p{L}\p{N}][\p{L}\p{N}_.-]{0,59}$/u;

export function fileOf(name: string): string {
  if (NAME.test(name) && name !== NONE) return join(FOLDER, `${name}.json`);
  throw new RmqtxError('USAGE', `${quote(name)} cannot be the name of a context`, {
    hint: `use up to 60 letters, digits, _ . and -; ${NONE} is reserved`,
  });
}

export function contextNames(): string[] {
  const files = unlessMissing(FOLDER, () => readdirSync(FOLDER)) ?? [];
  const names = files.filter((file) => file.endsWith('.json')).map((file) => file.slice(0, -'.json'.length));
  return names.filter((name) => NAME.test(name) && name !== NONE).sort();
}

export function currentName(): string {
  return unlessMissing(CURRENT, () => readFileSync(CURRENT, 'utf8').trim()) || NONE;
}

export function readContext(name: string): Saved {
  const file = fileOf(name);
  const text = unlessMissing(file, () => readFileSync(file, 'utf8'));
  if (text === undefined) {
    throw new RmqtxError('USAGE', `there is no context ${name}`, {
      hint: `see: rmqtx context list; to work without one: rmqtx context use ${NONE}`,
    });
  }
  const saved = parsed(text);
  if (isSaved(saved)) return withoutBlanks(saved);
  throw new RmqtxError('BAD_INPUT', `${file} is not a context that rmqtx can read`, {
    hint: `it must be a JSON object with fields from ${TEXT_FIELDS.join(', ')} and tls; or run: rmqtx context remove ${name}`,
  });
}

export function writeContext(name: string, saved: Saved): void {
  replace(fileOf(name), `${JSON.stringify(saved, null, 2)}\n`);
}

export function useContext(name: string): void {
  if (name !== NONE) readContext(name);
  replace(CURRENT, `${name}\n`);
}

/** Returns whether there was one. */
export function removeContext(name: string): boolean {
  const file = fileOf(name);
  if (currentName() === name) useContext(NONE);
  return unlessMissing(file, () => rmSync(file) ?? true) ?? false;
}

/** The parser's own message would quote the text, which may hold a secret. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function replace(file: string, text: string): void {
  const draft = `${file}.${process.pid}.draft`;
  try {
    mkdirSync(dirname(FOLDER), { recursive: true });
    mkdirSync(FOLDER, { recursive: true, mode: 0o700 });
    chmodSync(FOLDER, 0o700);
    try {
      writeFileSync(draft, text, { mode: 0o600, flush: true });
      renameSync(draft, file);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch (cause) {
    throw unusable(file, cause);
  }
}

function unlessMissing<Result>(path: string, work: () => Result): Result | undefined {
  try {
    return work();
  } catch (cause) {
    // A service account's home may be something like /dev/null.
    if (['ENOENT', 'ENOTDIR'].includes((cause as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw unusable(path, cause);
  }
}

function unusable(path: string, cause: unknown): RmqtxError {
  return new RmqtxError('FAILED', `cannot use ${path}: ${messageOf(cause)}`, {
    hint: `check its permissions, or work without contexts: RMQTX_CONTEXT=${NONE}`,
    cause,
  });
}
