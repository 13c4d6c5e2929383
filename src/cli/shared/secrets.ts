const MASK = '***';

/** Each captures some text that leads up to a secret, and the secret. */
const SECRET_PLACES = [
  // A URL's password, also after a mistyped scheme. One that isn't escaped can hold any character.
  /^(?:[^/]*?:|[^/:]*)\/+([^/:]*:)(.+)@/gs,
  // A login without a scheme, as in Go's user:password@tcp(host)/shop.
  /^(?:[^:=]*=)?([\w.-]+:)(?!\/)(.+)@[\w.-]+[:/(]/gs,
  /((?:password|passwd|pwd|secret|secret[-_]?key|token|[?&](?:key|sign))=)([^&;\s]+)/gi,
  // Chat services put a webhook's token in its path.
  /(\/(?:services|hook)\/)(.+)/gs,
  /(PRIVATE KEY-----)(.+)/gs,
];

/** Shorter ones would match ordinary words. */
const MIN_BARE_LENGTH = 6;
/** Longer than a private key. A body can be far longer, and the patterns backtrack. */
const MAX_SEARCHED = 8192;

interface Secret {
  readonly lead: string;
  readonly secret: string;
}

let known: Secret[] | undefined;

/** For errors and notes, which repeat what the user typed. `typed` adds text that came from elsewhere. */
export function withoutSecrets(text: string, typed = ''): string {
  known ??= secretsOfProcess();
  return [...known, ...secretsIn(typed)].reduce((rest, { lead, secret }) => {
    const escaped = JSON.stringify(secret).slice(1, -1);
    return mask(mask(rest, lead, secret), lead, escaped);
  }, text);
}

/** Whatever looks like a secret in the arguments and variables, whether or not it was given in the right place. */
function secretsOfProcess(): Secret[] {
  const { RMQTX_SECRET_KEY = '', RMQTX_SESSION_TOKEN = '' } = process.env;
  const variables = Object.entries(process.env).filter(([name]) => /^(RMQTX_|NAMESRV_ADDR)/.test(name));
  const words = [...process.argv.slice(2), ...variables.map(([, value = '']) => value)];
  const bare = [RMQTX_SECRET_KEY, RMQTX_SESSION_TOKEN].filter((secret) => secret.length >= MIN_BARE_LENGTH);
  return [...words.flatMap(secretsIn), ...bare.map((secret) => ({ lead: '', secret }))];
}

function secretsIn(word: string): Secret[] {
  const matches = SECRET_PLACES.flatMap((place) => [...word.slice(0, MAX_SEARCHED).matchAll(place)]);
  return matches.map(([, lead = '', secret = '']) => ({ lead, secret }));
}

/** A message may quote only the start of a value: a long one is cut short, and a list is split at commas. */
function mask(text: string, lead: string, secret: string): string {
  if (lead === '') return text.replaceAll(secret, MASK);
  const [first, ...parts] = text.split(lead);
  const masked = parts.map((part) => {
    let same = 0;
    while (same < secret.length && part[same] === secret[same]) same++;
    const isCut = same > 0 && /["…]/.test(part[same] ?? '');
    return same === secret.length || isCut ? MASK + part.slice(same) : part;
  });
  return [first, ...masked].join(lead);
}
