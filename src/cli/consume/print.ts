import { isUtf8 } from 'node:buffer';
import type { ConsumedEvent } from '../../jobs/consume/types.js';
import { readableBody } from '../../store/inbox/envelope.js';
import { errorDocument, reportFailure } from '../shared/failure.js';
import type { Format } from '../shared/global-options.js';
import { RowStream } from '../shared/row-stream.js';

interface EventRow {
  topic: string;
  key: string;
  tag: string | null;
  body: string | null;
  /** Present when the body is not UTF-8. */
  encoding?: 'base64';
  properties: object;
  messageId: string;
  storedMs: number;
}

function rowOf(event: ConsumedEvent): EventRow {
  const { topic, key, tag = null, properties, messageId, storedMs } = event;
  const bytes = readableBody(event);
  const encoding = bytes === null || isUtf8(bytes) ? undefined : 'base64';
  return {
    topic,
    key,
    tag,
    body: bytes?.toString(encoding) ?? null,
    encoding,
    properties,
    messageId,
    storedMs,
  };
}

/** A group moves on only past what has left this process. */
function writeThrough(text: string, closed: AbortController): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => {
      if (!error) return resolve();
      closed.abort();
      reject(error);
    });
  });
}

/** Completes a JSON document that is half printed. */
export async function endWithFailure<Row extends object>(
  stream: RowStream<Row>,
  error: unknown,
): Promise<void> {
  if (stream.count === 0) throw error;
  await stream.end({ error: errorDocument(error) });
  reportFailure(error, false);
}

/** `read` returns the other fields of the JSON document. A reader that goes away, as `head` does, is no error. */
export async function printEvents(
  format: Format,
  read: (print: (events: readonly ConsumedEvent[]) => Promise<void>) => Promise<object>,
): Promise<void> {
  const closed = new AbortController();
  const columns = ['key', 'tag', 'body', ...(format === 'csv' ? (['encoding'] as const) : [])] as const;
  const stream = new RowStream<EventRow>(format, 'events', columns, (text) => writeThrough(text, closed));
  try {
    await stream.end(await read((events) => stream.print(events.map(rowOf))));
  } catch (error) {
    if (!closed.signal.aborted) await endWithFailure(stream, error);
  }
}
