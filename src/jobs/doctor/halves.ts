import { identityOf, readDiscarded, readPending } from '../../inspect/halves.js';
import { attemptIn } from '../../model/marker.js';
import { plural, shellWord } from '../../util/text.js';
import type { Ports } from '../context.js';
import { type Diagnosis, ok, warn } from './diagnosis.js';

/** Enough to make the point, where a long outage has left millions. */
const MAX_COUNTED = 10_000;
const MAX_NAMED = 3;

/** Whose discarded halves matter: those of these topics, or of any. The ledger's own are for `reconcile` to judge. */
export interface HalfScope {
  readonly topics: readonly string[];
  readonly ledgerId?: string;
}

export async function checkHalves(
  ports: Ports,
  broker: string,
  { topics, ledgerId }: HalfScope,
): Promise<Diagnosis[]> {
  for await (const _ of readPending(ports, broker, {})) break;
  const found = new Map<string, { ids: Set<string>; groups: Set<string> }>();
  let count = 0;
  for await (const { half, group } of readDiscarded(ports, broker, {})) {
    if (topics.length > 0 && !topics.includes(half.topic)) continue;
    if (ledgerId !== undefined && attemptIn(half.messageId, ledgerId) !== undefined) continue;
    const { ids, groups } = found.get(half.topic) ?? { ids: new Set<string>(), groups: new Set<string>() };
    found.set(half.topic, { ids: ids.add(identityOf(half)), groups: groups.add(group) });
    if (++count === MAX_COUNTED) break;
  }
  const warnings = [...found].map(([topic, { ids, groups }]) => {
    const halves = `${count === MAX_COUNTED ? 'at least ' : ''}${plural(ids.size, 'half', 'halves')}`;
    const named = [...groups].slice(0, MAX_NAMED).join(', ') + (groups.size > MAX_NAMED ? ' and others' : '');
    return warn(
      'discarded',
      `${broker} has discarded ${halves} of ${topic}, from producer group ${named}: no check got an answer`,
      `see whether their orders were committed: rmqtx half list --discarded --topic ${shellWord(topic)}`,
    );
  });
  return [ok('halves', `${broker} shows its pending and discarded halves`), ...warnings];
}
