import { createSecureServer } from 'node:http2';
import { expect, test } from 'vitest';
import { makeCertificates } from '../../support/certificates.js';
import { fakeProxy } from './fake-proxy.js';

// RocketMQ's proxy never asks for a client certificate; a gateway in front of it does.
const { ca, server, client } = await makeCertificates();
const gateway = () => createSecureServer({ ...server, ca, requestCert: true, rejectUnauthorized: true });

test('a client certificate is presented', async (context) => {
  const { producer } = await fakeProxy(context, {}, { tls: { ca, ...client } }, gateway());
  expect(await producer.queues('Orders')).toHaveLength(1);
});

test('without one, the error asks for it', async (context) => {
  const { producer, seen } = await fakeProxy(context, {}, { tls: { ca } }, gateway());
  await expect(producer.queues('Orders')).rejects.toMatchObject({
    hint: expect.stringContaining('--tls-cert'),
  });
  expect(seen('QueryRoute')).toEqual([]);
});

test('TLS never falls back to plain text', async (context) => {
  const { producer, seen } = await fakeProxy(context, {}, { tls: { ca } });
  await expect(producer.queues('Orders')).rejects.toMatchObject({ hint: expect.stringContaining('TLS on') });
  expect(seen('QueryRoute')).toEqual([]);
});
