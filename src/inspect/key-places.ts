import type { Message } from '../broker/message.js';
import { userProperties } from '../model/validate.js';
import { type Json, parseBodyJson } from './body-json.js';
import { parseKeyFrom } from './key-from.js';

const SAMPLES = 50;
const MAX_BODY_BYTES = 64 * 1024;
const MAX_PLACES = 200;
const MAX_DEPTH = 4;

function pointersIn(value: Json, depth: number): string[] {
  if (typeof value === 'string') return [''];
  if (value === null || depth === MAX_DEPTH) return [];
  const members = value instanceof Map ? [...value] : value.map((item) => ['*', item] as const);
  return members.flatMap(([name, member]) =>
    pointersIn(member, depth + 1).map(
      (rest) => `/${name.replaceAll('~', '~0').replaceAll('/', '~1')}${rest}`,
    ),
  );
}

/** The values of `--key-from` that may give this message a key. */
export function placesIn(message: Message): string[] {
  const places = [
    'keys',
    ...Object.keys(userProperties(message.properties)).map((name) => `property:${name}`),
  ];
  try {
    if (message.body.length > MAX_BODY_BYTES) return places;
    const pointers = new Set(pointersIn(parseBodyJson(message.body.toString()), 0));
    return [
      ...places,
      ...[...pointers].filter((pointer) => pointer !== '').map((pointer) => `json:${pointer}`),
    ];
  } catch {
    return places;
  }
}

/** The value of `--key-from` that finds this key in the message, if there is one. */
export function placeOf(key: string, message: Message): string | undefined {
  try {
    // Most messages don't mention the key, and need no parsing.
    const mentions =
      message.body.includes(key) || Object.values(message.properties).some((each) => each.includes(key));
    return mentions
      ? placesIn(message).find((place) => parseKeyFrom(place)(message).includes(key))
      : undefined;
  } catch {
    return undefined;
  }
}

/** Keeps some messages, to tell the user where their keys seem to be. */
export class KeyPlaces {
  private readonly messages: Message[] = [];

  offer(message: Message): void {
    if (this.messages.length < SAMPLES) this.messages.push(message);
  }

  /** What each place holds in those messages. */
  values(): Map<string, readonly string[]> {
    const places = [...new Set(this.messages.flatMap(placesIn))].slice(0, MAX_PLACES);
    const found = places.map(
      (place) => [place, [...new Set(this.messages.flatMap(parseKeyFrom(place)))]] as const,
    );
    return new Map(found.filter(([, values]) => values.length > 0));
  }
}
