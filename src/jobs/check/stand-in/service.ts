import { createHash } from 'node:crypto';
import type { Cluster } from '../../../broker/cluster.js';
import type { Message } from '../../../broker/message.js';
import type { Database } from '../../../db/database.js';
import type { KeyFrom, Keys } from '../../../inspect/key-from.js';
import type { Ports } from '../../context.js';
import type { Half } from '../checker.js';
import type { AskTable } from './table.js';

/** The service that is stood in for, and the ways to reach its cluster and its table. */
export interface Service extends Ports {
  readonly cluster: Cluster;
  readonly topic: string;
  readonly group: string;
  /** Without it, halves of every tag are decided. */
  readonly tag?: string;
  readonly keyFrom: KeyFrom;
  readonly db: Database;
  readonly askTable: AskTable;
}

export interface Policy {
  /** A younger half may belong to a transaction that is still running. */
  readonly minAgeMs: number;
  /** The age at which a half with no row is rolled back. Without it, never. */
  readonly rollbackAfterMs?: number;
  /** How long before a half's birth another attempt could have delivered its key. Without it, at any time. */
  readonly lookBackMs?: number;
  /** Whether a message with a half's key and tag retires it even when their bodies differ. */
  readonly retireOtherContent?: boolean;
}

export interface ServiceHalf extends Half {
  readonly keys: Keys;
  readonly messageId: string;
  readonly content: string | undefined;
  readonly bornMs: number;
}

export function serviceHalf(half: Message, keyFrom: KeyFrom): ServiceHalf {
  const { topic, tag, messageId, bornMs } = half;
  const keys = keyFrom(half);
  return { topic, key: keys.join(' '), keys, tag, messageId, content: contentOf(half), bornMs };
}

/** A digest of the body; none if it can't be decompressed. */
export function contentOf(message: Message): string | undefined {
  try {
    return createHash('sha256').update(message.body).digest('base64');
  } catch {
    return undefined;
  }
}
