import { expect, test } from 'vitest';
import { rowOf } from '../../src/cli/context/describe.js';
import { overlay } from '../../src/cli/context/saved.js';

const prod = {
  namesrv: 'a:9876;b:9876',
  endpoints: 'proxy:8081',
  namespace: 'shop',
  addressMap: 'x=y',
  accessKey: 'app',
  secretKey: 'secret',
  tlsCa: '/ca',
  tlsCert: '/cert',
  tlsKey: '/key',
  ledger: '/prod.db',
  db: 'postgres://prod/shop',
};

test.for([
  {},
  { namesrv: 'b:9876' },
  { namesrv: 'b:9876,a:9876', endpoints: 'proxy:8081' },
  { ledger: 'other.db', tlsCa: '/other' },
  { accessKey: 'app' },
  { secretKey: 'newer' },
])('%j is completed from the context', (given) => {
  expect(overlay(given, prod)).toEqual({ ...prod, ...given });
});

test.for([
  { namesrv: 'dev:9876' },
  { namesrv: 'a:9876;dev:9876' },
  { endpoints: 'dev:8081' },
  { namesrv: 'a:9876', endpoints: 'dev:8081' },
  { namesrv: 'dev:9876', accessKey: 'app' },
])('%j names another cluster, and gets only the ledger', (given) => {
  expect(overlay(given, prod)).toEqual({ ...given, ledger: prod.ledger });
});

test('a secret stays with its access key, and a private key with its certificate', () => {
  expect(overlay({ accessKey: 'admin' }, prod).secretKey).toBeUndefined();
  expect(overlay({ secretKeyFile: '/newer' }, prod).secretKey).toBeUndefined();
  expect(overlay({ tlsCert: '/other' }, prod).tlsKey).toBeUndefined();
});

test.for([
  ['/srv/a@b?.db', '/srv/a@b?.db'],
  ['postgres://app:hunter2@db:5432/shop', 'postgres://db:5432/shop'],
  ['postgres://app:12/hun@ter2@db/shop', 'postgres://db/shop'],
  ['postgres://db/shop?password=hunter2', 'postgres://db/shop'],
  ['postgres://db/shop?password=hun@ter2', 'postgres://'],
  ['/srv/host=db password=hunter2', '/srv/host=db password=***'],
  ['mysql://app:hun?ter2@db/shop', 'mysql://'],
])('%s is shown as %s', ([ledger, shown]) => {
  expect(rowOf('prod', 'prod', { ledger }).ledger).toBe(shown);
});
