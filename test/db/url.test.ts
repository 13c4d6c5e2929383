import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { dialectFor } from '../../src/db/dialects.js';
import { openDatabase } from '../../src/db/open.js';
import { parseServerUrl } from '../../src/db/server/url.js';
import { systemClock } from '../../src/util/clock.js';

test.each([
  ['postgresql://app:s3cret@db/orders', {}, 'postgres://app@db:5432/orders'],
  ['postgres://app:%733cret@[::1]:6432/orders?sslmode=require', {}, 'postgres://app@[::1]:6432/orders'],
  ['postgres://db/orders?user=app&password=s3cret', {}, 'postgres://app@db:5432/orders'],
  ['postgres://app@/orders?host=/run/pg', { PGPASSWORD: 's3cret' }, 'postgres://app@/orders?host=/run/pg'],
  ['mysql://app@db/orders', { MYSQL_PWD: 's3cret', PGPASSWORD: 'other' }, 'mysql://app@db:3306/orders'],
  [
    'mysql://app:s3cret@db/orders?ssl-mode=VERIFY_IDENTITY',
    { MYSQL_PWD: 'other' },
    'mysql://app@db:3306/orders',
  ],
])('%s gives its password to the driver alone', (url, env, location) => {
  const address = parseServerUrl(url, env);
  expect(address.location).toBe(location);
  expect(address.password()).toBe('s3cret');
  expect(inspect(address)).not.toContain('s3cret');
  expect(address.tls?.verify).toBe(url.includes('ssl') ? 'name' : undefined);
});

test.each([
  'postgres://app:1/s3cret@127.0.0.1/orders',
  'postgres://app:1?s3cret@127.0.0.1/orders',
  'postgres://app:1#s3cret@127.0.0.1/orders',
  'postgres://app:s3cret%@127.0.0.1/orders',
  'postgres://app%3As3cret@127.0.0.1/orders',
  'postgres://app:s3cret/orders',
  'postgres://app:s3cret@127.0.0.1:99999/orders',
  'postgres://app:s3cret@127.0.0.1',
  'postgres://127.0.0.1/orders&password=s3cret',
  'postgres://127.0.0.1/orders?password=a&s3cret=b',
  'postgres://127.0.0.1/orders?sslmode=s3cret',
  'postgres://app:1/x?s3cret=y@127.0.0.1/orders',
  'postgres://app:s3cret@127.0.0.1/orders?sslmode=verify-ca',
  'postgres://127.0.0.1/orders?sslrootcert=missing;password=s3cret',
  'postgres:/app:s3cret@127.0.0.1/orders',
  'postgres//app:s3cret@127.0.0.1/orders',
  ' mysql://app:s3cret@127.0.0.1/orders',
  'oracle://app:s3cret@127.0.0.1/orders',
  'jdbc:sqlserver://127.0.0.1;password=s3cret',
  'app:s3cret@tcp(127.0.0.1)/orders',
  'host=127.0.0.1 password=s3cret',
])('%s is refused without being repeated', async (location) => {
  const error = await openDatabase(location, { create: true }, systemClock).catch((thrown) => thrown);
  expect(error.code).toBe('USAGE');
  expect(inspect(error)).not.toContain('s3cret');
});

test('a dialect is found by name or by location', () => {
  const given = ['sqlite', './mysql', 'postgres', 'postgresql://db/orders', 'mysql', 'MYSQL://db/orders'];
  expect(given.map((each) => dialectFor(each).name).join(' ')).toBe(
    'sqlite sqlite postgres postgres mysql mysql',
  );
});

test.each([
  ['jdbc:mysql://h/db?useUnicode=true&serverTimezone=GMT%2B8&useSSL=false&characterEncoding=utf8', undefined],
  [
    'jdbc:mysql://h/db?useSSL=true&amp;rewriteBatchedStatements=true&zeroDateTimeBehavior=convertToNull',
    'optional',
  ],
  ['jdbc:mysql://h/db?useSSL=true&requireSSL=true&verifyServerCertificate=false', 'nothing'],
  ['jdbc:mysql://h/db?useSSL=true&verifyServerCertificate=true', 'name'],
  ['jdbc:mariadb://h/db?sslMode=PREFERRED&autoReconnect=true&', 'optional'],
  ['jdbc:postgresql://h/db?currentSchema=shop&ApplicationName=x&reWriteBatchedInserts=true&ssl=true', 'name'],
  ['postgresql://h/db?schema=public&connection_limit=5&pool_timeout=2&pgbouncer=true', undefined],
  ['postgresql://h/db?sslmode=require&channel_binding=require&options=endpoint%3Dep-1', 'name'],
  ['postgresql+psycopg2://h/db?sslmode=no-verify&connect_timeout=10', 'nothing'],
  ['mysql://h/db?sslaccept=strict', 'name'],
  ['mysql://h/db?ssl={"rejectUnauthorized":true}', 'name'],
])('%s, written for another tool, gets the TLS that it asks for', (url, expected) => {
  const { host, database, tls } = parseServerUrl(url, {});
  expect([host, database, tls?.optional ? 'optional' : tls?.verify]).toEqual(['h', 'db', expected]);
});

test('a JDBC URL may hold an unencoded password, and a refused parameter is named', () => {
  const address = parseServerUrl('jdbc:mysql://h/db?user=me@shop&password=p@ss#1', {});
  expect([address.user, address.password()]).toEqual(['me@shop', 'p@ss#1']);
  expect(() => parseServerUrl('postgres://h/db?sslmod=require', {})).toThrow('parameter "sslmod"');
  expect(() => parseServerUrl('jdbc:mysql://h/db?sessionVariables=a', {})).toThrow('"sessionVariables"');
});
