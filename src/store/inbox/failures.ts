import type { Database, Sql } from '../../db/database.js';
import { chunks } from '../../util/collections.js';
import { envelopeOf, type Received, readableBody, receivedFrom } from './envelope.js';

/** A message whose work failed, kept whole so that its queue can move on. */
export interface FailedMessage {
  /** Its key, tag and body together. */
  readonly name: string;
  readonly key: string;
  readonly message: Received;
  readonly tries: number;
  readonly reason: string;
  /** Until the next try; undefined parks it. */
  readonly waitMs: number | undefined;
  /** Where it was read, if by offset. */
  readonly place: Place | undefined;
}

export interface Place {
  readonly queue: string;
  readonly offset: number;
}

export type DueMessage = Pick<FailedMessage, 'name' | 'message' | 'tries' | 'place'>;

export interface Tried {
  readonly name: string;
  /** The name that it failed under, which another --key-from can change. */
  readonly formerName: string | undefined;
  /** The dead letter that it replays. */
  readonly replays: string | undefined;
}

export interface Parked {
  readonly key: string;
  readonly tag: string | null;
  readonly tries: number;
  readonly failedMs: number;
  readonly reason: string;
}

/** What the group's dead-letter topic has yet to be told about a parked message. */
export interface OwedLetter {
  readonly name: string;
  readonly id: string;
  readonly message: Received;
  /** It has been applied since its dead letter was sent. */
  readonly applied: boolean;
}

/** `letter_state`. A row that is `applied` is no failure any more, and stays only until the broker knows. */
const LETTER = { unsent: 0, sent: 1, applied: 2 } as const;
const PAGE = 1000;
/** Rows that are read with their bodies. */
const SMALL_PAGE = 16;
const MAX_DUE_BYTES = 16 * 1024 * 1024;
const KEY = 'COALESCE(event_key, name)';
const IS_PARKED = `parked = 1 AND letter_state <> ${LETTER.applied}`;

/** The messages of one inbox that wait for another try, or are parked. */
export class Failures {
  constructor(
    private readonly db: Database,
    private readonly inboxId: number,
  ) {}

  /** Forgets earlier failures of what was just tried, and records the new ones. */
  async record(tx: Sql, tried: readonly Tried[], failures: readonly FailedMessage[]): Promise<void> {
    const letters = await this.forget(tx, tried, new Set(failures.map(({ name }) => name)));
    if (failures.length === 0) return;
    const nowMs = await tx.nowMs();
    await tx.insert({
      table: 'rmqtx_inbox_failures',
      shared: { inbox_id: this.inboxId, failed_ms: nowMs },
      columns:
        'name event_key parked tries due_ms reason envelope body queue queue_offset letter letter_state'.split(
          ' ',
        ),
      values: failures.flatMap(({ name, key, waitMs, tries, reason, message, place }) => [
        ...[name, key, Number(waitMs === undefined), tries, nowMs + (waitMs ?? 0), reason],
        ...[envelopeOf(message), readableBody(message), place?.queue ?? null, place?.offset ?? null],
        ...(letters.get(name) ?? [null, LETTER.unsent]),
      ]),
      skipExisting: true,
    });
  }

  /** Returns the dead letters of those that failed again. */
  private async forget(
    tx: Sql,
    tried: readonly Tried[],
    failedAgain: ReadonlySet<string>,
  ): Promise<Map<string, [letter: string, state: number]>> {
    const letters = new Map<string, [string, number]>();
    const ofNames = 'WHERE inbox_id = ? AND name IN (?)';
    const any = await tx.rows('SELECT 1 FROM rmqtx_inbox_failures WHERE inbox_id = ? LIMIT 1', [
      this.inboxId,
    ]);
    if (any.length === 0 || tried.length === 0) return letters;
    const byName = new Map(tried.map((each) => [each.name, each]));
    for (const each of tried) if (each.formerName !== undefined) byName.set(each.formerName, each);
    const rows = await tx.rows<[string, string | null, number]>(
      `SELECT name, letter, letter_state FROM rmqtx_inbox_failures ${ofNames} ${this.db.dialect.forUpdate}`,
      [this.inboxId, [...byName.keys()]],
      'key-lookup',
    );
    const [gone, applied]: [string[], string[]] = [[], []];
    for (const [former, letter, state] of rows) {
      const { name, replays } = byName.get(former) as Tried;
      // A replay is itself the record that its dead letter has been dealt with.
      const open = letter !== null && letter !== replays;
      if (open && failedAgain.has(name)) letters.set(name, [letter, Math.min(state, LETTER.sent)]);
      (open && !failedAgain.has(name) ? applied : gone).push(former);
    }
    if (gone.length > 0) await tx.run(`DELETE FROM rmqtx_inbox_failures ${ofNames}`, [this.inboxId, gone]);
    if (applied.length === 0) return letters;
    const update = `UPDATE rmqtx_inbox_failures SET parked = 1, letter_state = ${LETTER.applied} ${ofNames}`;
    await tx.run(update, [this.inboxId, applied]);
    return letters;
  }

  async due(count: number, except: ReadonlySet<string>): Promise<DueMessage[]> {
    const sizes = await this.db.rows<[string, number | null]>(
      `SELECT name, LENGTH(body) FROM rmqtx_inbox_failures
       WHERE inbox_id = ? AND parked = 0 AND due_ms <= ? ORDER BY due_ms LIMIT ${count + except.size}`,
      [this.inboxId, await this.db.nowMs()],
    );
    const names: string[] = [];
    let bytes = 0;
    for (const [name, size] of sizes) {
      if (except.has(name) || bytes >= MAX_DUE_BYTES) continue;
      names.push(name);
      bytes += size ?? 0;
    }
    if (names.length === 0) return [];
    const rows = await this.db.rows<[string, number, string, Buffer | null, string | null, number]>(
      `SELECT name, tries, envelope, body, queue, queue_offset FROM rmqtx_inbox_failures
       WHERE inbox_id = ? AND name IN (?) AND parked = 0 ORDER BY due_ms`,
      [this.inboxId, names],
    );
    return rows.map(([name, tries, envelope, body, queue, offset]) => ({
      name,
      tries,
      message: receivedFrom(envelope, body),
      place: queue === null ? undefined : { queue, offset },
    }));
  }

  async count(state: 'retrying' | 'parked'): Promise<number> {
    const [[count] = [0]] = await this.db.rows<[number]>(
      `SELECT COUNT(*) FROM rmqtx_inbox_failures WHERE inbox_id = ? AND ${state === 'parked' ? IS_PARKED : 'parked = 0'}`,
      [this.inboxId],
    );
    return count;
  }

  async *parked(): AsyncGenerator<Parked[]> {
    for (let after = ''; ; ) {
      const rows = await this.db.rows<[string, string, string, number, number, string]>(
        `SELECT name, ${KEY}, envelope, tries, failed_ms, reason FROM rmqtx_inbox_failures
         WHERE inbox_id = ? AND name > ? AND parked > 0 AND letter_state <> ${LETTER.applied} ORDER BY name LIMIT ${PAGE}`,
        [this.inboxId, after],
      );
      if (rows.length === 0) return;
      yield rows.map(([, key, envelope, tries, failedMs, reason]) => {
        return { key, tag: receivedFrom(envelope, null).tag ?? null, tries, failedMs, reason };
      });
      after = rows.at(-1)?.[0] as string;
    }
  }

  /** Gives parked keys, or all of them, a fresh set of tries. Returns how many messages there were. */
  retryParked(keys?: readonly string[]): Promise<number> {
    const update = `UPDATE rmqtx_inbox_failures SET parked = 0, tries = 0 WHERE inbox_id = ? AND ${IS_PARKED}`;
    return this.db.transaction(async (tx) => {
      if (keys === undefined) return tx.run(update, [this.inboxId]);
      let count = 0;
      for (const some of chunks(keys, PAGE))
        count += await tx.run(`${update} AND ${KEY} IN (?)`, [this.inboxId, some]);
      return count;
    });
  }

  /** For each queue, the first message that is neither applied nor in the dead-letter topic. */
  async firstOpenOffsets(): Promise<Map<string, number>> {
    const query = `SELECT queue, MIN(queue_offset) FROM rmqtx_inbox_failures
      WHERE inbox_id = ? AND letter_state = ${LETTER.unsent} AND queue IS NOT NULL GROUP BY queue`;
    return new Map(await this.db.rows<[string, number]>(query, [this.inboxId]));
  }

  /** Some of them. Each is named before it is sent, so that one sent twice still counts once. */
  async owedLetters(newId: () => string): Promise<OwedLetter[]> {
    const { db, inboxId } = this;
    const rows = await db.rows<[string, string | null, number, string, Buffer | null]>(
      `SELECT name, letter, letter_state, envelope, body FROM rmqtx_inbox_failures
       WHERE inbox_id = ? AND parked = 1 AND letter_state <> ${LETTER.sent} LIMIT ${SMALL_PAGE}`,
      [inboxId],
    );
    const owed: OwedLetter[] = [];
    const naming =
      'UPDATE rmqtx_inbox_failures SET letter = ? WHERE inbox_id = ? AND name = ? AND letter IS NULL';
    for (const [name, letter, state, envelope, body] of rows) {
      const id = letter ?? newId();
      if (letter === null && (await db.run(naming, [id, inboxId, name])) === 0) continue;
      owed.push({ name, id, message: receivedFrom(envelope, body), applied: state === LETTER.applied });
    }
    return owed;
  }

  async letterSent({ name, id, applied }: OwedLetter): Promise<void> {
    const change = applied
      ? 'DELETE FROM rmqtx_inbox_failures'
      : `UPDATE rmqtx_inbox_failures SET letter_state = ${LETTER.sent}`;
    const params = [this.inboxId, name, id, applied ? LETTER.applied : LETTER.unsent];
    await this.db.run(
      `${change} WHERE inbox_id = ? AND name = ? AND letter = ? AND letter_state = ?`,
      params,
    );
  }

  /** Parked or not; all of them, or those of one key. */
  async *all(
    key?: string,
  ): AsyncIterable<Omit<Parked, 'key' | 'tag'> & { message: Received; parked: boolean }> {
    for (let after = ''; ; ) {
      const rows = await this.db.rows<[string, number, number, number, string, string, Buffer | null]>(
        `SELECT name, parked, tries, failed_ms, reason, envelope, body FROM rmqtx_inbox_failures
         WHERE inbox_id = ? AND name > ? AND letter_state <> ${LETTER.applied} ${key === undefined ? '' : `AND ${KEY} = ?`}
         ORDER BY name LIMIT ${SMALL_PAGE}`,
        [this.inboxId, after, ...(key === undefined ? [] : [key])],
      );
      for (const [, parked, tries, failedMs, reason, envelope, body] of rows)
        yield { message: receivedFrom(envelope, body), parked: parked === 1, tries, failedMs, reason };
      if (rows.length < SMALL_PAGE) return;
      after = rows.at(-1)?.[0] as string;
    }
  }
}
