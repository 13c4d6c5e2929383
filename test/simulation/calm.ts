import type { Commands } from './commands.js';
import type { Case, LedgerAuditor } from './ledger-auditor.js';
import type { Site } from './ports.js';
import type { World } from './world.js';

/** Longer than a claim. */
const REST_MS = 10_100;

/** The second part of a run: faults have stopped, and what a user is told to do must settle everything. */
export async function calm(
  world: World,
  { auditor, brokers }: Site<LedgerAuditor>,
  commands: Commands,
): Promise<void> {
  const events = [...auditor.cases.values()];
  // Once records have expired, an unconfirmed commit can't be told from a delivered one, and is only reported.
  const expired = brokers.some(({ keptFrom }) => keptFrom > 0);
  const isOpen = ({ row }: Case) => row?.state === 'undecided' || (row?.state === 'committed' && !expired);
  const isHeld = ({ row }: Case) => row?.state === 'held' || row?.state === 'working';
  const settleByDaemon = async () => {
    const hasHalves = () =>
      brokers.some((broker) =>
        broker.pending().some((half) => {
          const event = auditor.ownerOf(half);
          return event !== undefined && !isHeld(event);
        }),
      );
    if (!events.some(isOpen) && !hasHalves()) return;
    const stop = new AbortController();
    const daemon = commands.daemon(stop.signal);
    await world.until(() => !events.some(isOpen) && !hasHalves());
    stop.abort();
    await daemon;
    const open = events.find(isOpen);
    auditor.require(!open, 'no loss', open, 'was never settled by the daemon');
  };

  await commands.untilQuiet();
  if (world.random.chance(0.5)) await settleByDaemon();

  for (const event of events.filter(isHeld))
    await commands.resolve(event, world.random.pick(['commit', 'rollback']));
  await commands.send(events);
  const undecided = events.find(({ row }) => row?.decision === undefined);
  auditor.require(!undecided, 'rerun is resume', undecided, 'was not decided by a rerun');
  await settleByDaemon();
  await world.sleep(REST_MS);

  const isMissing = (event: Case) => event.row?.decision === 'commit' && event.trueCopies().length === 0;
  const expectTruth = async () => {
    const result = await commands.reconcile({});
    auditor.require(result, 'an honest report', undefined, 'reconcile failed with no fault');
    if (result === undefined) return;
    const { report, findings } = result;
    for (const event of events.filter(isMissing)) {
      const listed = findings.some(({ topic, key }) => topic === event.topic && key === event.key);
      auditor.require(listed, 'no loss', event, 'is missing, and was not reported');
    }
    if (expired) return;
    const vague = findings.find(({ verdict }) =>
      ['pending', 'unverified', 'unsent', 'expired'].includes(verdict),
    );
    auditor.require(
      report.complete && !vague,
      'an honest report',
      undefined,
      `at rest, it left ${JSON.stringify(vague ?? report.gaps)}`,
    );
  };
  await expectTruth();
  if (!events.some(isMissing)) return;

  await Promise.all([commands.repair({ confirmed: true }), commands.repair({ confirmed: true })]);
  // A phantom of the same key outranks its loss, and is for the user to look into.
  const missing = events.find((event) => isMissing(event) && event.copies.length === 0);
  auditor.require(!missing || expired, 'no loss', missing, 'was not repaired');
  await world.sleep(REST_MS);
  await expectTruth();
}
