import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { makeCertificates } from '../support/certificates.js';
import { workspace } from '../support/cli.js';
import { mockWebhook } from '../support/daemon.js';

const LOGIN = `Basic ${btoa('me:s3cret')}`;

async function listen(context, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

/** It answers plain requests itself, and tunnels to ports of loopback. */
async function startProxy(context) {
  const targets = [];
  const server = createServer(({ url, headers }, response) => {
    targets.push(url);
    response.writeHead(headers['proxy-authorization'] === LOGIN ? 200 : 407).end();
  }).on('connect', ({ url, headers }, socket) => {
    targets.push(url);
    socket.on('error', () => {});
    if (headers['proxy-authorization'] !== LOGIN) return void socket.end('HTTP/1.1 407 No\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(connect(Number(url.split(':')[1]), '127.0.0.1').on('error', () => {})).pipe(socket);
  });
  return { address: await listen(context, server), targets };
}

test.concurrent('alerts go through the proxy that the environment names', async (context) => {
  const cli = workspace(context);
  const [proxy, plain, { ca, server }] = await Promise.all([
    startProxy(context),
    mockWebhook(context),
    makeCertificates(),
  ]);
  const secure = await listen(
    context,
    createSecureServer(server, (_, response) => response.end()),
  );
  const NODE_EXTRA_CA_CERTS = cli.write('ca.pem', ca);
  const post = (RMQTX_ALERT_URL, env) =>
    cli.run(['check-daemon', '--alert-test'], { env: { RMQTX_ALERT_URL, NODE_EXTRA_CA_CERTS, ...env } });
  const url = `http://me:s3cret@${proxy.address}`;
  const quiet = { code: 0, stderr: '' };

  expect(await post(`https://${secure}/hook`, { HTTPS_PROXY: url })).toMatchObject(quiet);
  expect(await post(plain.url, { HTTP_PROXY: url })).toMatchObject(quiet);
  expect(await post(plain.url, { HTTP_PROXY: url, NO_PROXY: '127.0.0.1' })).toMatchObject(quiet);
  expect([proxy.targets, plain.requests.length]).toEqual([[secure, plain.url], 1]);

  const refused = await post(`https://${secure}/hook`, { HTTPS_PROXY: url.replace('s3cret', 's3cret-old') });
  expect(refused.stderr).toContain(`through the proxy ${proxy.address} (HTTP 407)`);
  expect([refused.code, refused.stderr.includes('s3cret')]).toEqual([1, false]);
});
