import type { TextRow } from '../../../db/database.js';
import { quote, RmqtxError } from '../../../model/errors.js';
import type { Clock } from '../../../util/clock.js';
import { type Join, SEEN } from './join.js';
import type { KeySource, Window } from './source.js';
import { parseTime, type Zone } from './zone.js';

/** No zone is further than this from UTC. */
const FURTHEST_ZONE_MS = 14 * 3_600_000;

/** Reads the user's rows into the join, and knows how far their times can be trusted. */
export class Table {
  /** Rows returned by all readings together. */
  rowsRead = 0;
  hasTimes = false;
  private usedZone: boolean;
  private readonly zoneOfTime = (): Zone => {
    this.usedZone = true;
    return this.zone;
  };

  constructor(
    readonly source: KeySource,
    private readonly join: Join,
    readonly zone: Zone,
    private readonly zoneIsAssumed: boolean,
  ) {
    this.usedZone = source.applies.since;
  }

  /** How much earlier than it seems a row may be. */
  get slackMs(): number {
    return this.zoneIsAssumed && this.usedZone ? FURTHEST_ZONE_MS : 0;
  }

  /** How far the clock of its rows' times is ahead of this machine's. */
  async aheadMs(clock: Clock): Promise<number> {
    return Math.max(0, ((await this.source.nowMs?.()) ?? 0) - clock.nowMs());
  }

  async read(window: Window): Promise<void> {
    const { applies } = this.source;
    const sinceMs = applies.since ? Number.NEGATIVE_INFINITY : window.sinceMs;
    const untilMs = applies.until ? Number.POSITIVE_INFINITY : window.untilMs;
    await this.each(window, (key, row) => {
      const timeMs = this.timeOf(key, row);
      const isOutside = timeMs < sinceMs || timeMs >= untilMs;
      this.join.addRow(key, isOutside ? SEEN.rowOutside : SEEN.row, timeMs);
    });
  }

  readAgain(window: Window): Promise<void> {
    // These rows only excuse messages, so a bad time among them is no reason to refuse the audit.
    const zone = (): Zone => this.zone;
    return this.each(window, (key, [, time]) =>
      this.join.addRow(key, SEEN.rowAfter, parseTime(time ?? '', zone)),
    );
  }

  /** For a query that returns no times: narrows the window around a row until its time is known to a minute. */
  async findTime(key: string, nearMs: number): Promise<number> {
    const { since } = this.source.applies;
    let [sinceMs, untilMs] = [nearMs - 2 * FURTHEST_ZONE_MS, nearMs + 2 * FURTHEST_ZONE_MS];
    while (untilMs - sinceMs > 60_000) {
      const middleMs = Math.round((sinceMs + untilMs) / 2);
      let isListed = false;
      await this.each(since ? { sinceMs: middleMs, untilMs } : { sinceMs, untilMs: middleMs }, (each) => {
        isListed ||= each === key;
      });
      if (isListed === since) sinceMs = middleMs;
      else untilMs = middleMs;
    }
    return sinceMs;
  }

  private async each(window: Window, visit: (key: string, row: TextRow) => void): Promise<void> {
    for await (const rows of this.source.read(window, this.zone)) {
      for (const row of rows)
        visit(row[0] || this.refuse('a row has no key', 'leave out rows whose key is NULL or empty'), row);
      this.rowsRead += rows.length;
      await this.join.yieldToEvents();
    }
  }

  private timeOf(key: string, row: TextRow): number {
    const hint = 'give the key first, and optionally its time: 2027-01-02 15:04:05, ISO 8601 or Unix time';
    if (row.length > 2) this.refuse(`a row has ${row.length} columns`, hint);
    const text = row[1];
    if (!text) return Number.NaN;
    this.hasTimes = true;
    const timeMs = parseTime(text, this.zoneOfTime);
    return Number.isNaN(timeMs)
      ? this.refuse(`key ${quote(key)} has ${quote(text)} for its time`, hint)
      : timeMs;
  }

  private refuse(message: string, hint: string): never {
    throw new RmqtxError('BAD_INPUT', `${this.source.name}: ${message}`, { hint });
  }
}
