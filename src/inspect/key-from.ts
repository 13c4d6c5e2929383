import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import type { Message } from '../broker/message.js';
import { messageOf, quote, RmqtxError } from '../model/errors.js';
import { parseBodyJson, valuesAt } from './body-json.js';

/** A message's business keys, each once. */
export interface Keys extends Array<string> {
  /** Why there are none, if the body couldn't be parsed. Such a message may be a copy of any key. */
  readonly unreadable?: string;
}

export type KeyFrom = (message: Message) => Keys;

/** One search is linear, but a pattern can make each of many searches read to the body's end. */
const MATCHING_LIMIT_MS = 5000;

function refuse(spec: string, reason: string, hint?: string): never {
  throw new RmqtxError('USAGE', `--key-from ${quote(spec)} ${reason}`, {
    hint: hint ?? 'write keys, property:ORDER_ID, json:/order/id, json:/data/*/id or regex:order-(\\d+)',
  });
}

export function fromKeys({ keys }: Message): string[] {
  if (!keys.includes(' ')) return keys === '' ? [] : [keys];
  return [...new Set(keys.split(' '))].filter((key) => key !== '');
}

function fromProperty(name: string): KeyFrom {
  return ({ properties }) => {
    const key = Object.hasOwn(properties, name) && properties[name];
    return key ? [key] : [];
  };
}

const utf8 = new TextDecoder();

function fromBody(find: (body: string) => unknown[]): KeyFrom {
  return (message) => {
    try {
      const { body } = message;
      const keys = find(utf8.decode(body)).filter(
        (key): key is string => typeof key === 'string' && key !== '',
      );
      // A body in another encoding still gives an ASCII key, but other keys would all read alike.
      const isDoubtful = keys.length === 0 || keys.some((key) => /\P{ASCII}/u.test(key));
      if (isDoubtful && !isUtf8(body)) throw new Error('its body is not UTF-8');
      if (!keys.every((key) => key.isWellFormed())) throw new Error('its key is half of a surrogate pair');
      return keys.length > 1 ? [...new Set(keys)] : keys;
    } catch (error) {
      return Object.assign([], { unreadable: messageOf(error) });
    }
  };
}

function fromPointer(pointer: string): KeyFrom {
  const steps = pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  return fromBody((body) => valuesAt(parseBodyJson(body), steps));
}

/** Bodies are other people's text, on which a backtracking matcher can take years. */
function compile(spec: string, source: string): import('re2js').RE2JS {
  const { RE2JS } = createRequire(import.meta.url)('re2js') as typeof import('re2js');
  try {
    return RE2JS.compile(RE2JS.translateRegExp(source), RE2JS.LOOKBEHINDS);
  } catch (error) {
    const hint =
      'use RE2 syntax, which has no lookahead or backreference; put the key in a group: id=(\\d+),';
    refuse(spec, `has a bad pattern: ${messageOf(error)}`, hint);
  }
}

function fromPattern(spec: string, source: string): KeyFrom {
  const pattern = compile(spec, source);
  return fromBody((body) => {
    const giveUpMs = performance.now() + MATCHING_LIMIT_MS;
    return Array.from(pattern.matchAll(body), (match, index) => {
      if (index > 100 && performance.now() > giveUpMs)
        throw new Error('the pattern takes too long on its body');
      return match.length === 1 ? match[0] : match.slice(1).find((group) => typeof group === 'string');
    });
  });
}

/** `keys`, `property:NAME`, `json:/pointer`, or `regex:PATTERN`, each of whose matches in the body gives a key. */
export function parseKeyFrom(spec: string): KeyFrom {
  if (spec === 'keys') return fromKeys;
  const [, kind, rest = ''] = /^(property|json|regex):(.+)$/s.exec(spec) ?? [];
  if (kind === 'property') return fromProperty(rest);
  if (kind === 'regex') return fromPattern(spec, rest);
  if (kind === undefined) refuse(spec, 'names no place for the key');
  return rest.startsWith('/') ? fromPointer(rest) : refuse(spec, 'needs a pointer that starts with /');
}

/** A message with another tag is another event, so it has none of the keys that are looked for. */
export function withTag(keyFrom: KeyFrom, tag: string | undefined): KeyFrom {
  return tag === undefined ? keyFrom : (message) => (message.tag === tag ? keyFrom(message) : []);
}
