import { at, quote } from '../model/errors.js';
import type { BusinessEvent } from '../model/event.js';
import { parseWord, type Word } from '../model/script.js';
import type { SourceEvent } from '../model/source.js';
import { MAX_BODY_BYTES, validateEvent } from '../model/validate.js';
import { expectObject, fieldsOf, stringOf, textOf } from './json-text.js';
import { columnsOf, keyOf, type Row, refuse } from './row.js';

type Properties = Readonly<Record<string, string>>;

export interface EventDefaults {
  readonly topic: string;
  /** For rows that give none. */
  readonly tag?: string;
  /** A row's own properties are added to these, and win. */
  readonly properties?: Properties;
  readonly withColumns?: boolean;
}

const SOME_BODY = Buffer.from('-');
// A UTF-16 unit takes at most three bytes of UTF-8.
const SAFE_BODY_CHARS = MAX_BODY_BYTES / 3;

/** Gives a row's columns their meaning. */
export class EventMaker {
  private lastProperties: { readonly text: string; readonly properties: Properties | undefined } | undefined;
  private validTag: string | undefined;
  private validProperties: Properties | undefined;

  constructor(private readonly defaults: EventDefaults) {
    // A bad default is not the fault of any line.
    validateEvent({ ...defaults, key: '-', body: SOME_BODY });
  }

  /** Throws if the row is not a valid event, and returns its key. It builds no body where it can avoid it. */
  check(row: Row): string {
    const { body } = row.header;
    const chars = body < 0 ? row.maxJsonLength : (row.cell(body)?.length ?? 0);
    const key = keyOf(row);
    const tag = this.tagOf(row);
    const properties = this.propertiesOf(row);
    validateEvent({
      topic: this.defaults.topic,
      key,
      body: chars > 0 && chars <= SAFE_BODY_CHARS ? SOME_BODY : bodyOf(row),
      tag: tag === this.validTag ? undefined : tag,
      properties: properties === this.validProperties ? undefined : properties,
    });
    this.validTag = tag;
    this.validProperties = properties;
    wordOf(row);
    if (this.defaults.withColumns) columnsOf(row);
    return key;
  }

  /** The event of a row that has passed `check`. */
  make(row: Row): SourceEvent {
    const { topic, withColumns } = this.defaults;
    const event: BusinessEvent = {
      topic,
      key: row.cell(row.header.key) as string,
      body: bodyOf(row),
      tag: this.tagOf(row),
      properties: this.propertiesOf(row),
    };
    return { event, word: wordOf(row), columns: withColumns ? columnsOf(row) : undefined, line: row.line };
  }

  private tagOf(row: Row): string | undefined {
    return row.cell(row.header.tag)?.trim() || this.defaults.tag;
  }

  private propertiesOf(row: Row): Properties | undefined {
    const text = row.cell(row.header.properties)?.trim();
    if (!text) return this.defaults.properties;
    if (text !== this.lastProperties?.text) {
      const own = parseProperties(text);
      const { properties } = this.defaults;
      this.lastProperties = {
        text,
        properties: own.size === 0 ? properties : { ...properties, ...Object.fromEntries(own) },
      };
    }
    return this.lastProperties.properties;
  }
}

function bodyOf(row: Row): Buffer {
  const { body } = row.header;
  return Buffer.from(body < 0 ? row.asJson() : (row.cell(body) ?? ''));
}

function wordOf(row: Row): Word | undefined {
  const text = row.cell(row.header.decision);
  return text === null || text.trim() === '' ? undefined : parseWord(text);
}

function parseProperties(text: string): Map<string, string> {
  try {
    expectObject(text, 'write properties as a JSON object, such as {"region":"eu"}');
  } catch (error) {
    throw at('properties', error);
  }
  const fields = fieldsOf(text);
  const properties = new Map<string, string>();
  for (let index = 0; index < fields.length; index += 2) {
    const name = stringOf(fields[index] as string);
    const value = textOf(fields[index + 1] as string);
    if (properties.has(name)) refuse(`property ${quote(name)} is given twice`, 'keep one of them');
    if (value !== null) properties.set(name, value);
  }
  return properties;
}
