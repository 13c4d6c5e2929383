import { parse } from 'lossless-json';
import type { Message } from '../broker/message.js';
import { messageOf, quote, RmqtxError } from '../model/errors.js';

/** A message's business keys, each once; none if the place is empty or can't be read. */
export type KeyFrom = (message: Message) => string[];

function refuse(spec: string, reason: string): never {
  throw new RmqtxError('USAGE', `--key-from ${quote(spec)} ${reason}`, {
    hint: 'write keys, property:ORDER_ID, json:/order/id or regex:order-(\\d+)',
  });
}

function fromKeys({ keys }: Message): string[] {
  if (!keys.includes(' ')) return keys === '' ? [] : [keys];
  return [...new Set(keys.split(' '))].filter((key) => key !== '');
}

function fromProperty(name: string): KeyFrom {
  return ({ properties }) => (Object.hasOwn(properties, name) ? one(properties[name]) : []);
}

function one(key: string | null | undefined): string[] {
  return key ? [key] : [];
}

// A loose reading would give different keys the same replacement characters.
const utf8 = new TextDecoder('utf-8', { fatal: true });

function fromBody(find: (body: string) => string | null | undefined): KeyFrom {
  return (message) => {
    try {
      return one(find(utf8.decode(message.body)));
    } catch {
      return [];
    }
  };
}

function member(value: unknown, step: string): unknown {
  const found = typeof value === 'object' && value !== null && Object.hasOwn(value, step);
  return found ? (value as Record<string, unknown>)[step] : undefined;
}

function fromPointer(pointer: string): KeyFrom {
  const steps = pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  return fromBody((body) => {
    // Numbers stay text, so that a big one keeps every digit.
    const json = parse(body, null, {
      parseNumber: (digits) => digits,
      onDuplicateKey: ({ newValue }) => newValue,
    });
    const value = steps.reduce(member, json);
    return typeof value === 'string' && value.isWellFormed() ? value : undefined;
  });
}

function fromPattern(spec: string, source: string): KeyFrom {
  try {
    const pattern = new RegExp(source);
    return fromBody((body) => {
      const match = pattern.exec(body);
      return match?.length === 1 ? match[0] : match?.slice(1).find((group) => group !== undefined);
    });
  } catch (error) {
    refuse(spec, `has a bad pattern: ${messageOf(error)}`);
  }
}

/** `keys`, `property:NAME`, `json:/pointer`, or `regex:PATTERN`, whose first group or whole match in the body is the key. */
export function parseKeyFrom(spec: string): KeyFrom {
  if (spec === 'keys') return fromKeys;
  const [, kind, rest = ''] = /^(property|json|regex):(.+)$/s.exec(spec) ?? [];
  if (kind === 'property') return fromProperty(rest);
  if (kind === 'regex') return fromPattern(spec, rest);
  if (kind === undefined) refuse(spec, 'names no place for the key');
  return rest.startsWith('/') ? fromPointer(rest) : refuse(spec, 'needs a pointer that starts with /');
}
