import { expect, test } from 'vitest';
import { openDatabase } from '../../src/db/open.js';
import { parseUserSql, prepareUserSql } from '../../src/db/user-sql.js';
import { systemClock } from '../../src/util/clock.js';
import { workspace } from '../support/cli.js';

const shown = (text, dialect) =>
  parseUserSql(text, dialect).map(({ pieces, names }) =>
    pieces.map((piece, at) => piece + (names[at] ? `<${names[at]}>` : '')).join(''),
  );

test.each([
  [
    'sqlite',
    "insert into t values (:key, ':no;', :金额); -- :x;\n select [a:b];",
    ["insert into t values (<key>, ':no;', <金额>)", 'select [a:b]'],
  ],
  ['sqlite', "select 'it''s :no', 'a\\', :yes", ["select 'it''s :no', 'a\\', <yes>"]],
  [
    'postgres',
    'select :a::int, x[1:n], $$ :no; $$, $q$ $$ :no $q$',
    ['select <a>::int, x[1:n], $$ :no; $$, $q$ $$ :no $q$'],
  ],
  ['mysql', "select 'a\\' :no', `b:c`, 1--:x # :no", ["select 'a\\' :no', `b:c`, 1--<x>  "]],
])('%s: %s', (dialect, text, statements) => {
  expect(shown(text, dialect)).toEqual(statements);
});

test.for([
  'select 1; commit',
  '/* x */ begin',
  'create table t (a)',
  'insert into missing values (1)',
  'select ?',
  ' ',
])('%j is refused before it runs', async (text, context) => {
  const db = await openDatabase(workspace(context).path('a.db'), { create: true }, systemClock);
  await expect(prepareUserSql(db, '--sql', text, 'change')).rejects.toMatchObject({ code: 'BAD_INPUT' });
  await db.close();
});
