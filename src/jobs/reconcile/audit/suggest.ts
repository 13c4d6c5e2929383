import type { Message } from '../../../broker/message.js';
import { parseKeyFrom } from '../../../inspect/key-from.js';
import { userProperties } from '../../../model/validate.js';
import type { Join } from './join.js';

const SAMPLES = 50;
const MAX_BODY_BYTES = 64 * 1024;
const MAX_PLACES = 200;
const MAX_DEPTH = 3;

export interface Suggestion {
  /** A value for `--key-from`. */
  readonly place: string;
  /** How many sampled values from there are keys in the table. */
  readonly matches: number;
}

function pointersIn(value: unknown, depth: number): string[] {
  if (typeof value !== 'object' || value === null) return [''];
  if (depth === MAX_DEPTH || Array.isArray(value)) return [];
  return Object.entries(value).flatMap(([name, member]) =>
    pointersIn(member, depth + 1).map(
      (rest) => `/${name.replaceAll('~', '~0').replaceAll('/', '~1')}${rest}`,
    ),
  );
}

function placesIn(message: Message): string[] {
  const names = Object.keys(userProperties(message.properties));
  const places = ['keys', ...names.map((name) => `property:${name}`)];
  try {
    if (message.body.length > MAX_BODY_BYTES) return places;
    const pointers = pointersIn(JSON.parse(message.body.toString()), 0);
    return [...places, ...pointers.filter((pointer) => pointer !== '').map((pointer) => `json:${pointer}`)];
  } catch {
    return places;
  }
}

/** Keeps some messages, to tell the user where their keys seem to be. */
export class Samples {
  private readonly messages: Message[] = [];

  offer(page: readonly Message[]): void {
    if (this.messages.length < SAMPLES) this.messages.push(...page.slice(0, 8));
  }

  /** The places that hold anything, best first. */
  async suggest(join: Join): Promise<Suggestion[]> {
    const found = [...new Set(this.messages.flatMap(placesIn))]
      .slice(0, MAX_PLACES)
      .map((place) => ({ place, values: new Set(this.messages.flatMap(parseKeyFrom(place))), matches: 0 }))
      .filter(({ values }) => values.size > 0);
    for await (const keys of join.keys()) {
      for (const each of found)
        each.matches += [...each.values].filter((value) => keys.get(value)?.listed).length;
    }
    return found.map(({ place, matches }) => ({ place, matches })).sort((a, b) => b.matches - a.matches);
  }
}
