import { type Document, isMap, isNode, isScalar, Lexer, LineCounter, Parser, parseDocument } from 'yaml';
import { z } from 'zod';
import { at, messageOf, quote, RmqtxError } from '../model/errors.js';
import { MAX_QUEUES, MAX_RETRIES, type Specs, TOPIC_TYPES } from '../model/provision.js';
import { validateGroup, validateTopic } from '../model/validate.js';

export interface Config extends Specs {
  readonly cluster?: string;
}

const MAX_DEPTH = 20;

function wholeNumber(min: number, max: number): z.ZodInt {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.int({ error }).min(min, { error }).max(max, { error });
}

function fields<Shape extends z.ZodRawShape>(shape: Shape) {
  return z
    .strictObject(shape, { error: `must have fields from: ${Object.keys(shape).join(', ')}` })
    .partial();
}

/** A name with nothing after its colon takes the defaults. */
function byName<Spec extends z.ZodType>(spec: Spec) {
  return z.record(z.string(), spec.nullable(), { error: 'must map each name to its settings' }).nullable();
}

const TOPIC = fields({
  type: z
    .enum(TOPIC_TYPES, { error: `must be one of ${TOPIC_TYPES.join(', ')}` })
    .describe('The kind of message. A new topic defaults to transaction.'),
  queues: wholeNumber(1, MAX_QUEUES).describe('Queues on each master. A new topic defaults to 8.'),
});

const GROUP = fields({
  retries: wholeNumber(0, MAX_RETRIES).describe(
    'Deliveries after the first, before a message becomes a dead letter.',
  ),
  ordered: z.boolean({ error: 'must be true or false' }).describe('Whether messages are delivered in order.'),
});

/** fixtures/rmqtx.schema.json is made from this. */
export const CONFIG = fields({
  cluster: z
    .string({ error: 'must be a name' })
    .min(1)
    .describe('Needed only where the name servers list several.'),
  topics: byName(TOPIC).describe('Topics, by name.'),
  groups: byName(GROUP).describe('Consumer groups, by name.'),
}).meta({ title: 'rmqtx.yaml' });

/** Reads `rmqtx.yaml`, whose path is `name`. Every error gives its line. */
export function parseConfig(name: string, bytes: Buffer): Config {
  const lines = new LineCounter();
  const place = (offset: number): string => `${name}, line ${lines.linePos(offset).line}`;
  const text = decode(name, bytes);
  expectShallow(name, text);
  const document = parseDocument(text, {
    lineCounter: lines,
    merge: true,
    // A topic named 007 keeps its zeros.
    stringKeys: true,
    prettyErrors: false,
  });
  const [broken] = [...document.errors, ...document.warnings];
  if (broken !== undefined) throw invalid(place(broken.pos[0]), broken.message.replace(/; please use.*/, ''));

  const { data, error } = CONFIG.safeParse(dataOf(name, document));
  if (data === undefined) {
    const issue = error.issues[0] as z.core.$ZodIssue;
    const [unknown] = issue.code === 'unrecognized_keys' ? issue.keys : [];
    const path = issue.path.map(String);
    const where = place(offsetOf(document, unknown === undefined ? path : [...path, unknown]));
    const subject = path.join('.') || 'the file';
    throw invalid(
      where,
      `${unknown === undefined ? '' : `unknown field ${quote(unknown)}; `}${subject} ${issue.message}`,
    );
  }
  const section = <Spec>(
    key: string,
    specs: Record<string, Spec | null> | null | undefined,
    validate: (name: string) => void,
  ) =>
    Object.fromEntries(
      Object.entries(specs ?? {}).map(([each, spec]) => {
        try {
          validate(each);
        } catch (cause) {
          throw at(place(offsetOf(document, [key, each])), cause);
        }
        return [each, spec ?? {}];
      }),
    );
  return {
    cluster: data.cluster,
    topics: section('topics', data.topics, validateTopic),
    groups: section('groups', data.groups, validateGroup),
  };
}

function decode(name: string, bytes: Buffer): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch (cause) {
    throw new RmqtxError('BAD_INPUT', `${name} is not UTF-8 text`, { hint: 'save it as UTF-8', cause });
  }
}

/** Building the document recurses, and a few thousand levels would crash the process. */
function expectShallow(name: string, text: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    if (parser.stack.length <= MAX_DEPTH) continue;
    const line = text.slice(0, parser.offset).split('\n').length;
    throw invalid(`${name}, line ${line}`, `it is nested deeper than the limit of ${MAX_DEPTH} levels`);
  }
}

function dataOf(name: string, document: Document): unknown {
  try {
    // Each of a thousand topics may use one anchor.
    return document.toJS({ maxAliasCount: 10_000 });
  } catch (cause) {
    throw invalid(name, messageOf(cause));
  }
}

/** Where the last name of the path is written, or the nearest that is: a value can come from an alias. */
function offsetOf(document: Document, path: readonly string[]): number {
  if (path.length === 0) return 0;
  const parent = document.getIn(path.slice(0, -1), true);
  const pair = isMap(parent) && parent.items.find(({ key }) => isScalar(key) && key.value === path.at(-1));
  return (
    (pair && isNode(pair.key) ? pair.key.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1))
  );
}

function invalid(place: string, message: string): RmqtxError {
  return new RmqtxError('BAD_INPUT', `${place}: ${message}`, { hint: 'rmqtx apply --help has an example' });
}
