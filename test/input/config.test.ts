import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { CONFIG, parseConfig } from '../../src/input/config.js';

const parse = (text) => parseConfig('rmqtx.yaml', Buffer.from(text));

test('reads names as written, bare names, and anchors', () => {
  const text =
    '\ufefftopics:\r\n  007: &usual { type: delay, queues: 2 }\r\n  true:\r\n  B: { <<: *usual, queues: 3 }\r\ngroups:\r\n';
  expect(parse(text)).toEqual({
    topics: { '007': { type: 'delay', queues: 2 }, true: {}, B: { type: 'delay', queues: 3 } },
    groups: {},
  });
});

test.for([
  ['', /line 1: the file must have fields from: cluster, topics, groups/],
  ['topics: {}\ntopic: {}', /line 2: unknown field "topic"/],
  ['topics:\n  A:\n    type: fifo\n    queue: 3', /line 4: unknown field "queue"; topics.A .*type, queues/],
  ['topics:\n  A: {}\n  B: { type: FIFO }', /line 3: topics.B.type must be one of transaction/],
  ['topics:\n  A:\n    queues: "8"', /line 3: topics.A.queues must be a whole number from 1 to 1024/],
  ['groups:\n  g: { ordered: yes }', /line 2: groups.g.ordered must be true or false/],
  ['topics:\n  - A', /line 1: topics must map each name/],
  ['topics:\n  A: {}\n  A: {}', /line 3: Map keys must be unique/],
  ['topics:\n\tA: {}', /line 2: Tabs/],
  ['topics: {}\n---\ngroups: {}', /line 2: Source contains multiple documents$/],
  ['topics:\n  A: {}\n  a.b: {}', /line 3: "a.b" is not a valid topic name/],
  ['topics:\n  A: *none', /rmqtx.yaml.*alias/],
  [Buffer.from('\ufefftopics: {}', 'utf16le'), /not UTF-8/],
  [`topics: ${'['.repeat(100_000)}`, /line 1: .*limit of 20 levels/],
])('refuses file %#', ([text, expected]) => {
  expect(() => parse(text)).toThrow(
    expect.objectContaining({ code: 'BAD_INPUT', message: expect.stringMatching(expected) }),
  );
});

test('the schema for editors is that of the reader', async () => {
  const schema = z.toJSONSchema(CONFIG, { target: 'draft-7' });
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot(
    '../../fixtures/rmqtx.schema.json',
  );
});

test("the manual's example is valid", () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(readFileSync('docs/provisioning.md', 'utf8'));
  expect(parse(example).groups).toMatchObject({ 'stock-service': { retries: 16 } });
});
