import { randomUUID } from 'node:crypto';
import { type FileHandle, open, rename, rm, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Report } from '../../../jobs/reconcile/report.js';
import { messageOf, RmqtxError } from '../../../model/errors.js';
import { emptyCounts, type Finding, VERDICTS } from '../../../model/verdict.js';
import { formatCount, printable } from '../../../util/text.js';
import { DOCTYPE, dataBlock, pageBody, pageHead, RANKS } from './page.js';
import { Timeline } from './timeline.js';

/** Of each verdict, so that a flood of one can't hide another. */
const MAX_LISTED = 1_000_000;

function unwritable(path: string, cause: unknown): RmqtxError {
  return new RmqtxError('BAD_INPUT', `--html: cannot write ${path}: ${messageOf(cause)}`, {
    hint: 'name a new file, in a folder that exists and has room',
    cause,
  });
}

/** A slip of the hand must not put the page over a ledger or a key file. */
async function assertReplaceable(path: string): Promise<void> {
  const stats = await stat(path).catch(() => undefined);
  if (stats === undefined) return;
  if (!stats.isFile()) throw new Error('it is not a file');
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(DOCTYPE.length)).finally(() => file.close());
  if (bytesRead > 0 && buffer.toString().toLowerCase() !== DOCTYPE)
    throw new Error('it exists, and is not an HTML page');
}

/** Writes the page as the findings arrive. It gets its name only once it is whole. */
export class HtmlFile {
  private readonly timeline = new Timeline();
  private readonly topics = new Set<string>();
  private readonly listed = emptyCounts();
  /** What many findings share is written once. */
  private readonly kinds = new Map<string, { index: number; kind: object }>();

  private constructor(
    readonly path: string,
    private readonly draft: string,
    private readonly file: FileHandle,
  ) {}

  static async open(name: string): Promise<HtmlFile> {
    const path = resolve(name);
    const draft = `${path}.${randomUUID().slice(0, 8)}.part`;
    try {
      await assertReplaceable(path);
      const file = await open(draft, 'wx');
      await file.writeFile(pageHead());
      return new HtmlFile(path, draft, file);
    } catch (error) {
      throw unwritable(path, error);
    }
  }

  async add(charted: readonly Finding[], listed: readonly Finding[]): Promise<void> {
    for (const { topic, verdict, time } of charted) {
      this.topics.add(topic);
      if (time !== undefined) this.timeline.add(verdict, Date.parse(time));
    }
    const cells: (string | number | null)[] = [];
    for (const finding of listed) {
      const { key, verdict, time } = finding;
      if (++this.listed[verdict] > MAX_LISTED) continue;
      cells.push(
        printable(key),
        this.kindOf(finding),
        time === undefined ? null : Math.floor(Date.parse(time) / 1000),
      );
    }
    if (cells.length > 0) await this.write(dataBlock('class="findings"', cells));
  }

  async finish(report: Report): Promise<void> {
    const remarks = Object.entries(this.listed).flatMap(([verdict, count]) =>
      count > MAX_LISTED
        ? `The list has the first ${formatCount(MAX_LISTED)} ${verdict} keys; -o csv lists them all.`
        : [],
    );
    const kinds = [...this.kinds.values()].map(({ kind }) => kind);
    await this.write(
      dataBlock('id="kinds"', kinds) + pageBody(report, [...this.topics], this.timeline, remarks),
    );
    await this.file.close();
    await rename(this.draft, this.path).catch((error) => Promise.reject(unwritable(this.path, error)));
  }

  async close(): Promise<void> {
    await this.file.close();
    await rm(this.draft, { force: true });
  }

  private kindOf({ topic, verdict, copies, detail, accepted }: Finding): number {
    const name = `${topic} ${verdict} ${copies} ${accepted} ${detail}`;
    const known = this.kinds.get(name);
    if (known !== undefined) return known.index;
    const severity = accepted ? 'fine' : VERDICTS[verdict];
    const kind = {
      topic,
      verdict,
      severity,
      rank: RANKS.indexOf(severity),
      copies,
      detail: printable(detail),
      accepted,
    };
    this.kinds.set(name, { index: this.kinds.size, kind });
    return this.kinds.size - 1;
  }

  private write(text: string): Promise<void> {
    return this.file.writeFile(text).catch((error) => Promise.reject(unwritable(this.path, error)));
  }
}
