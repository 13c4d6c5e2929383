import { expect, test } from 'vitest';
import { brokerConfig } from '../../src/dev/config.js';
import { membersOf } from '../../src/dev/members.js';

test('a local broker keeps its messages on a nearly full disk', () => {
  const ports = { namesrv: 1, broker: () => ({ listen: 2, replication: 3 }) };
  expect(brokerConfig('home', ports, membersOf(ports, {})[0], {})).toContain(
    'cleanFileForciblyEnable=false\n',
  );
});
