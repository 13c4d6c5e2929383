import { generatedEvents } from '../../jobs/send/generated.js';
import { quote, RmqtxError } from '../../model/errors.js';
import type { EventSource } from '../../model/source.js';
import { validateEvent } from '../../model/validate.js';
import { inlineOrFile } from '../shared/flags.js';
import type { SendFlags } from './command.js';

function propertiesOf(pairs: readonly string[] | undefined): Record<string, string> | undefined {
  if (pairs === undefined) return undefined;
  const properties = new Map<string, string>();
  for (const pair of pairs) {
    const equals = pair.indexOf('=');
    const name = pair.slice(0, equals);
    if (equals < 0 || properties.has(name)) {
      throw new RmqtxError(
        'USAGE',
        `--property ${quote(pair)} ${equals < 0 ? 'has no =' : 'repeats a name'}`,
        {
          hint: 'write each property once, as --property NAME=VALUE',
        },
      );
    }
    properties.set(name, pair.slice(equals + 1));
  }
  return Object.fromEntries(properties);
}

/** The events that the flags describe, already validated. */
export async function sourceOf(topic: string, flags: SendFlags): Promise<EventSource> {
  const { file, count, key, keyColumn, encoding } = flags;
  const common = { topic, tag: flags.tag, properties: propertiesOf(flags.property) };
  if (file !== undefined) {
    const { openEventFile } = await import('../../input/events.js');
    return openEventFile(file, { ...common, keyColumn, encoding, withColumns: flags.sql !== undefined });
  }
  const body = flags.body === undefined ? undefined : inlineOrFile('--body', flags.body);
  if (count !== undefined) {
    return generatedEvents({
      ...common,
      count,
      keyPrefix: flags.keyPrefix ?? 'order-',
      body: body ?? flags.size ?? 256,
    });
  }
  if (key === undefined || body === undefined) {
    throw new RmqtxError('USAGE', key === undefined ? 'there is nothing to send' : '--key needs a --body', {
      hint: 'give --key with --body, or --count, --file or --interactive',
    });
  }
  const event = { ...common, key, body };
  validateEvent(event);
  return { name: '--key', total: 1, batches: () => [[{ event }]] };
}
