/**
 * JSON as Java services write it. fastjson leaves the keys of a `Map<Long, …>` bare and uses whole objects as keys;
 * its options add single quotes, `1L`, `Set[…]` and `new Date(…)`. No JSON library reads these without also
 * guessing at a body that was cut short. A number stays text, so that a big one keeps every digit.
 */
export type Json = string | null | Json[] | Map<string, Json>;

export const MAX_DEPTH = 256;

const WORD = /[^\s,:{}[\]"']+/y;
const NUMBER = /^(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)[BSLFD]?$/;
const NO_KEY = /^(?:null|true|false|undefined|NaN|-?Infinity)$/;
const DATE = / Date\(-?\d+\)/y;
const ESCAPE = /\\(?:u([\da-fA-F]{4})|x([\da-fA-F]{2})|([0-7])|(.))/gs;
const CONTROLS: Readonly<Record<string, string>> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

function unescaped(_: string, unit?: string, byte?: string, digit?: string, letter = ''): string {
  const code = unit ?? byte ?? digit;
  return code === undefined ? (CONTROLS[letter] ?? letter) : String.fromCharCode(Number.parseInt(code, 16));
}

class Parser {
  private at = 0;

  constructor(private readonly text: string) {}

  document(): Json {
    const value = this.value(0);
    return this.peek() === '' ? value : this.fail();
  }

  private value(depth: number): Json {
    if (depth > MAX_DEPTH) throw new RangeError(`its JSON is nested more than ${MAX_DEPTH} deep`);
    const first = this.peek();
    if (first === '"' || first === "'") return this.string(first);
    if (first === '[') {
      const items: Json[] = [];
      while (this.hasMore(']', items.length === 0)) items.push(this.value(depth + 1));
      return items;
    }
    if (first === '{') return this.object(depth);
    const word = this.match(WORD);
    const number = NUMBER.exec(word)?.[1];
    if (number !== undefined) return number;
    if (word.endsWith('Set') && this.peek() === '[') return this.value(depth);
    if (word === 'new') this.match(DATE);
    else if (!NO_KEY.test(word)) this.fail(this.at - word.length);
    return null;
  }

  private object(depth: number): Json {
    const members = new Map<string, Json>();
    while (this.hasMore('}', members.size === 0)) {
      const name = '"\'{['.includes(this.peek()) ? this.value(depth + 1) : this.match(WORD);
      if (this.peek() !== ':') this.fail();
      this.at++;
      members.set(typeof name === 'string' ? name : '', this.value(depth + 1));
    }
    return members;
  }

  /** Steps over the opening bracket or a comma, or else the closing bracket. */
  private hasMore(close: string, isFirst: boolean): boolean {
    if (isFirst || this.peek() === ',') this.at++;
    else if (this.peek() !== close) this.fail();
    if (this.peek() !== close) return true;
    this.at++;
    return false;
  }

  private string(quote: string): string {
    const { text } = this;
    const start = this.at + 1;
    let isEscaped = false;
    for (this.at = start; text[this.at] !== quote; this.at++) {
      if (this.at >= text.length) this.fail();
      if (text[this.at] !== '\\') continue;
      isEscaped = true;
      this.at++;
    }
    const content = text.slice(start, this.at++);
    return isEscaped ? content.replace(ESCAPE, unescaped) : content;
  }

  private match(pattern: RegExp): string {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text)?.[0] ?? this.fail();
    this.at += found.length;
    return found;
  }

  /** The next character that isn't a space; '' at the end. */
  private peek(): string {
    while (this.text.charCodeAt(this.at) <= 0x20) this.at++;
    return this.text.charAt(this.at);
  }

  private fail(at = this.at): never {
    const fault = at < this.text.length ? `is not JSON at character ${at + 1}` : 'ends inside its JSON';
    throw new SyntaxError(`its body ${fault}`);
  }
}

export function parseBodyJson(text: string): Json {
  return new Parser(text).document();
}

/** The values at a path, in which `*` stands for every item or member. */
export function valuesAt(root: Json, path: readonly string[]): Json[] {
  let values = [root];
  for (const step of path) {
    values = values.flatMap((each) => {
      // An envelope often holds its payload as JSON in a string.
      if (typeof each === 'string') return /^\s*[{[]/.test(each) ? children(parseBodyJson(each), step) : [];
      return children(referent(each, root), step);
    });
  }
  return values;
}

function children(value: Json, step: string): Json[] {
  if (value === null || typeof value === 'string') return [];
  if (step === '*') return [...value.values()];
  const child = value instanceof Map ? value.get(step) : /^\d+$/.test(step) ? value[Number(step)] : undefined;
  return child === undefined ? [] : [child];
}

/** fastjson writes an object's second appearance as `{"$ref":"$.data[0]"}`. */
function referent(value: Json, root: Json): Json {
  const path = value instanceof Map && value.size === 1 ? value.get('$ref') : undefined;
  if (typeof path !== 'string') return value;
  const steps = path.split(/[.[\]]+/).filter((step) => step !== '');
  const target =
    steps.shift() === '$' && steps.reduce<Json>((parent, step) => children(parent, step)[0] ?? null, root);
  if (target) return target;
  throw new SyntaxError('its JSON has a $ref that cannot be followed');
}
