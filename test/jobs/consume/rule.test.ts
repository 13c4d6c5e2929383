import { expect, test } from 'vitest';
import { noveltyOf } from '../../../src/model/consume-rule.js';

const content = (storedTag, bodyDigest, idDigest) => ({ storedTag, bodyDigest, idDigest });
const applied = (...events) => ({ untagged: false, events: events.map((each) => ({ ...each, variant: 0 })) });
const format1 = (...read) => ({ untagged: true, events: read.map((each) => ({ ...each, variant: -1 })) });
const [CREATED, PAID] = [content('created', 1, 1), content('paid', 2, 2)];

test.each([
  ['an unknown key', PAID, undefined, 'new'],
  ['another tag', PAID, applied(CREATED), 'new'],
  ['another tag with the same body', content('paid', 1, 1), applied(CREATED), 'new'],
  ['the same body', content('paid', 2, 9), applied(PAID), 'duplicate'],
  ['the same id', content('paid', 9, 2), applied(PAID), 'duplicate'],
  ['other content', content('paid', 9, 9), applied(PAID), 'conflict'],
  ['other content, and no ids', content('paid', 9, 0), applied(content('paid', 2, 0)), 'conflict'],
  ['format 1, whose message is gone', PAID, format1(), 'uncertain'],
  ['format 1 read only this', PAID, format1(PAID), 'duplicate'],
  ['format 1 read only another tag', PAID, format1(CREATED), 'new'],
  ['format 1 read this and another', PAID, format1(CREATED, PAID), 'uncertain'],
  ['format 1 read two others', content('shipped', 3, 3), format1(CREATED, PAID), 'new'],
])('%s', (_, message, history, novelty) => {
  expect(noveltyOf(message, history)).toBe(novelty);
});
