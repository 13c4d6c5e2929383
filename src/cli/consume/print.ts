import { isUtf8 } from 'node:buffer';
import { readableBody } from '../../jobs/consume/event.js';
import type { ConsumedEvent } from '../../jobs/consume/types.js';
import { RmqtxError } from '../../model/errors.js';
import type { Format } from '../shared/global-options.js';
import { RowStream } from '../shared/row-stream.js';

export interface EventRow {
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

export function rowOf(event: ConsumedEvent): EventRow {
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

/** The group moves on only past what has left this process. */
function writeThrough(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (cause) =>
      cause ? reject(new RmqtxError('ABORTED', 'the output was closed', { cause })) : resolve(),
    );
  });
}

export function eventStream(format: Format): RowStream<EventRow> {
  const columns = ['key', 'tag', 'body', ...(format === 'csv' ? (['encoding'] as const) : [])] as const;
  return new RowStream<EventRow>(format, 'events', columns, writeThrough);
}
