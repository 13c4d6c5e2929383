import { messageOf, quote } from '../model/errors.js';
import { MAX_COLUMNS, refuse, refuseWidth } from './row.js';

// JSON.parse rounds numbers, and keeps only the last of two fields of one name. So it judges the
// syntax, and the values are cut from the text itself. lossless-json keeps numbers too, but is slower, and
// reorders fields and rewrites escapes: a body must stay as written, or a rerun would find it changed.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const MAX_DEPTH = 1000;
/** More than fit in the largest body. */
const MAX_VALUES = 2_100_000;

export function opens(code: number): boolean {
  return code === 0x7b || code === 0x5b;
}

export function closes(code: number): boolean {
  return code === 0x7d || code === 0x5d;
}

export function expectObject(text: string, hint: string): void {
  if (!text.startsWith('{')) refuse(`${quote(text)} is not a JSON object`, hint);
  if (text.length > MAX_DEPTH) expectBounded(text);
  try {
    JSON.parse(text);
  } catch (error) {
    refuse(`invalid JSON in ${quote(text)}: ${messageOf(error).replace(/, (\.\.\.)?".*/s, '')}`, hint);
  }
}

/** JSON.parse needs tens of bytes for each level and each value, so they are counted first. */
function expectBounded(text: string): void {
  const hint = 'flatten the data, or give it as one string in a field named body';
  for (let at = 0, depth = 0, fields = 1, values = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at + 1);
    else if (closes(code)) depth--;
    else if (opens(code) || code === COMMA) {
      if (code !== COMMA && ++depth > MAX_DEPTH)
        refuse(`the JSON is nested deeper than the limit of ${MAX_DEPTH} levels`, hint);
      if (code === COMMA && depth === 1 && ++fields > MAX_COLUMNS) refuseWidth('the object', 'fields');
      if (++values > MAX_VALUES) refuse(`the object holds more than the limit of ${MAX_VALUES} values`, hint);
    }
    if (at < 0) return;
  }
}

/** Whether an odd run of backslashes, starting no earlier than `from`, ends just before `at`. */
export function isEscaped(text: string, at: number, from: number): boolean {
  let start = at;
  while (start > from && text.charCodeAt(start - 1) === BACKSLASH) start--;
  return (at - start) % 2 === 1;
}

/** The first quote from here on that is not escaped, or -1. */
export function closingQuote(text: string, from: number): number {
  let at = text.indexOf('"', from);
  while (at >= 0 && isEscaped(text, at, from)) at = text.indexOf('"', at + 1);
  return at;
}

function valueEnd(text: string, start: number): number {
  for (let at = start, depth = 0; ; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at + 1);
    else if (opens(code)) depth++;
    else if (closes(code) ? depth-- === 0 : code === COMMA && depth === 0) return at;
  }
}

/** The fields of a valid object as they are written: name, value, name, value. */
export function fieldsOf(object: string): string[] {
  const fields: string[] = [];
  for (let name = object.indexOf('"'); name >= 0; ) {
    const nameEnd = closingQuote(object, name + 1) + 1;
    const start = object.indexOf(':', nameEnd) + 1;
    const end = valueEnd(object, start);
    fields.push(object.slice(name, nameEnd), object.slice(start, end).trim());
    name = object.indexOf('"', end);
  }
  return fields;
}

/** Valid JSON without the space between its tokens. */
export function compact(json: string): string {
  let result = '';
  let from = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) {
      at = closingQuote(json, at + 1);
    } else if (code <= 0x20) {
      if (at > from) result += json.slice(from, at);
      from = at + 1;
    }
  }
  return result + json.slice(from);
}

/** A string's content, a number's exact digits, or any other value as JSON text. */
export function textOf(value: string): string | null {
  const first = value.charCodeAt(0);
  if (first === QUOTE) return stringOf(value);
  if (opens(first)) return compact(value);
  return value === 'null' ? null : value;
}

export function stringOf(literal: string): string {
  if (!literal.includes('\\')) return literal.slice(1, -1);
  const text: string = JSON.parse(literal);
  if (text.isWellFormed()) return text;
  refuse(
    `${quote(text)} holds half of a surrogate pair`,
    'UTF-8 cannot carry it; remove or complete the escape',
  );
}
