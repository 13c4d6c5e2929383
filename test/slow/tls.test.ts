import { describe, expect, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { client, end } from '../broker/remoting/client.js';
import { makeCertificates, tlsCluster } from '../support/certificates.js';
import { until, workspace } from '../support/cli.js';
import { suiteCluster } from '../support/cluster.js';
import { startRelay } from '../support/relay.js';

const [ours, theirs] = await Promise.all([makeCertificates(), makeCertificates()]);

describe('a cluster that requires TLS and a client certificate', () => {
  const cluster = suiteCluster(tlsCluster(ours, { clientCertificates: true }));
  const tls = { ca: ours.ca, ...ours.client };

  test('sends, checks and reads work', async (context) => {
    const mq = client(context, cluster().namesrv, { tls });
    await createTopic(mq, 'Orders', { queues: 1 });
    const [queue] = await mq.producer.queues('Orders');
    await mq.half(queue, 'asked', { body: Buffer.alloc(1_000_000, 1) });
    expect(await end((await mq.nextCheck('Orders')).handle, 'commit')).toEqual({ kind: 'acknowledged' });
    const message = await until(async () => (await mq.direct.reader.pull(queue, 0, 1)).messages[0]);
    expect(message.body.equals(Buffer.alloc(1_000_000, 1))).toBe(true);
  });

  test('a mapped broker is verified by its advertised name, and reset when silent', async (context) => {
    const { address } = cluster().brokers[0];
    const relay = await startRelay(context, address, { raw: true });
    const addressMap = { [address]: relay.address.replace('127.0.0.1', 'localhost') };
    const mq = client(context, cluster().namesrv, { tls, addressMap });
    await createTopic(mq, 'Mapped', { queues: 1 });
    const handle = await mq.half((await mq.producer.queues('Mapped'))[0], 'k');
    relay.silence();
    expect([(await end(handle, 'commit')).kind, handle.alive]).toEqual(['failed', false]);
  });

  const identity = '--tls-cert ours.pem --tls-key ours.key';
  test.for([
    ['the right files', '127.0.0.1', `--tls-ca ours-ca.pem ${identity}`, 0, /^$/],
    ['no TLS', '127.0.0.1', '', 5, /add --tls/],
    ["the system's roots", '127.0.0.1', identity, 5, /not trusted.*--tls-ca/s],
    ['a wrong CA', '127.0.0.1', `--tls-ca theirs-ca.pem ${identity}`, 5, /not trusted.*--tls-ca/s],
    ['a wrong host name', 'localhost', `--tls-ca ours-ca.pem ${identity}`, 5, /another host name.*localhost/],
    ['no client certificate', '127.0.0.1', '--tls-ca ours-ca.pem', 5, /--tls-cert/],
    [
      "a stranger's certificate",
      '127.0.0.1',
      '--tls-ca ours-ca.pem --tls-cert theirs.pem --tls-key theirs.key',
      5,
      /--tls-cert/,
    ],
    [
      'a mismatched key',
      '127.0.0.1',
      '--tls-ca ours-ca.pem --tls-cert ours.pem --tls-key theirs.key',
      2,
      /matching pair/,
    ],
  ])('the command with %s', async ([, host, flags, code, stderr], context) => {
    const cli = workspace(context, { env: { RMQTX_NAMESRV: cluster().namesrv.replace('127.0.0.1', host) } });
    for (const [name, { ca, client }] of Object.entries({ ours, theirs })) {
      cli.write(`${name}-ca.pem`, ca);
      cli.write(`${name}.pem`, client.cert);
      cli.write(`${name}.key`, client.key);
    }
    const result = await cli.run(['topic', 'list', ...flags.split(' ').filter(Boolean)]);
    expect(result).toMatchObject({ code, stderr: expect.stringMatching(stderr) });
    expect(result.stdout + result.stderr).not.toContain(ours.client.key.split('\n')[5]);
  });
});
