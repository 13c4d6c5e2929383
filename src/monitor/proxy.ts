import { BlockList, isIP } from 'node:net';
import { RmqtxError } from '../model/errors.js';

/**
 * The proxy that the environment names for a URL, as curl reads it. undici's own reader prints a warning into the
 * log, and its NO_PROXY covers neither a name's subdomains nor a range of addresses.
 */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const read = (name: string): string => env[name.toLowerCase()] || env[name] || '';
  const variable = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const named = read(variable);
  if (
    named === '' ||
    read('NO_PROXY')
      .split(/[\s,]+/)
      .some((entry) => covers(entry.toLowerCase(), url))
  )
    return undefined;
  const proxy = named.includes('://') ? named : `http://${named}`;
  if (/^https?:/i.test(proxy) && URL.canParse(proxy)) return new URL(proxy);
  throw new RmqtxError('USAGE', `${variable} is not an http:// or https:// URL, so alerts cannot be posted`, {
    hint: "correct it, or add the webhook's host to NO_PROXY",
  });
}

function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  const host = hostname.replace(/^\[|\]$/g, '');
  const [, network = '', bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (isIP(host) !== 0 && isIP(host) === isIP(network) && Number(bits) <= (isIP(host) === 4 ? 32 : 128)) {
    const family = isIP(host) === 4 ? 'ipv4' : 'ipv6';
    const range = new BlockList();
    range.addSubnet(network, Number(bits), family);
    return range.check(host, family);
  }
  const name = entry.replace(/^\*?\./, '');
  const spellings = [host, hostname, `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`];
  return (
    entry === '*' || spellings.some((each) => each === name || (name !== '' && each.endsWith(`.${name}`)))
  );
}
