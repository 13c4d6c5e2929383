import { expect, test } from 'vitest';
import { proxyFor } from '../../src/monitor/proxy.js';

test.for([
  ['', true],
  ['*', false],
  ['localhost, EXAMPLE.com', false],
  ['.example.com', false],
  ['*.example.com', false],
  ['ample.com', true],
  ['hooks.example.com:443', false],
  ['hooks.example.com:80', true],
])('NO_PROXY=%j', ([NO_PROXY, proxied]) => {
  const proxy = proxyFor(new URL('https://hooks.example.com/x'), { https_proxy: 'proxy:3128', NO_PROXY });
  expect(proxy?.href).toBe(proxied ? 'http://proxy:3128/' : undefined);
});

test('NO_PROXY takes addresses and ranges', () => {
  const env = { HTTP_PROXY: 'http://proxy', no_proxy: '10.0.0.0/8,::1,192.0.2.0/99' };
  const proxied = ['10.1.2.3', '[::1]', '192.0.2.1'].map(
    (host) => !!proxyFor(new URL(`http://${host}`), env),
  );
  expect(proxied).toEqual([false, false, true]);
});

test('a proxy of another kind is refused without its password', () => {
  const use = () => proxyFor(new URL('https://example.com'), { HTTPS_PROXY: 'socks5://me:s3cret@proxy' });
  expect(use).toThrow(/^HTTPS_PROXY is not an http:\/\/ or https:\/\/ URL, so alerts cannot be posted$/);
});
