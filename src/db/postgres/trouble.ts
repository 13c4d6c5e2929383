import pg from 'pg';
import { messageOf } from '../../model/errors.js';
import { type Trouble, transportTrouble } from '../server/failure.js';

/** By SQLSTATE. The first match wins. */
const STATES: readonly [RegExp, Trouble][] = [
  [/^40(001|P01)/, 'deadlock'],
  [/^55P03/, 'locked'],
  [/^53300/, 'crowded'],
  [/^28/, 'login'],
  [/^42501/, 'privilege'],
  [/^3D000/, 'no-database'],
  // 08P01 is also the answer to a wrong number of parameters.
  [/^(080|57P|25P03)/, 'lost'],
  [/^(53|58)/, 'storage'],
];

export function postgresTrouble(error: unknown): Trouble {
  if (error instanceof pg.DatabaseError) {
    const known = STATES.find(([pattern]) => pattern.test(error.code ?? ''))?.[1];
    return known ?? (error.severity === 'FATAL' && !error.code?.startsWith('42') ? 'lost' : 'statement');
  }
  // The library gives its own errors no code.
  if (/^SASL/.test(messageOf(error))) return 'login';
  return /does not support SSL/.test(messageOf(error)) ? 'tls' : transportTrouble(error);
}
