import { hash } from 'node:crypto';

export interface Payload {
  readonly body: Buffer;
  readonly tag?: string;
  readonly properties?: Readonly<Record<string, string>>;
}

/** An event is identified by its topic and business key, compared as exact bytes. */
export interface EventKey {
  readonly topic: string;
  readonly key: string;
}

export interface BusinessEvent extends EventKey, Payload {}

function digestOf(data: Buffer | string): number {
  // 48 bits fit a JavaScript number and every database's integer.
  return Number.parseInt(hash('sha256', data, 'hex').slice(0, 12), 16);
}

/** Covers what a broker never changes, so a copy on the topic can be compared with it. */
export function contentDigest({ body, tag }: Payload): number {
  return tag === undefined ? digestOf(body) : digestOf(body) + digestOf(`tag ${tag}`);
}

/** W3C, SkyWalking, Zipkin's B3, Jaeger, Datadog, X-Ray and Sentry. Each try at an event has a trace of its own. */
const TRACING =
  /^(traceparent|tracestate|baggage|sw8(-.+)?|b3|x-b3-.+|uber-trace-id|uberctx-.+|x-datadog-.+|x-amzn-trace-id|sentry-trace)$/i;

export function isTraced({ properties = {} }: Pick<Payload, 'properties'>): boolean {
  return Object.keys(properties).some((name) => TRACING.test(name));
}

/** Kept apart from the content, since brokers add properties of their own to a copy. Tracing is left out. */
export function propertiesDigest({ properties }: Pick<Payload, 'properties'>): number {
  if (properties === undefined) return 0;
  const entries = Object.entries(properties)
    .filter(([name]) => !TRACING.test(name))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.length === 0 ? 0 : digestOf(JSON.stringify(entries));
}
