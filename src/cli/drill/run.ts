import type { Command } from 'commander';
import { openCluster } from '../../broker/open.js';
import { drill } from '../../jobs/drill/drill.js';
import type { WindowName } from '../../jobs/drill/names.js';
import { planDrill } from '../../jobs/drill/plan.js';
import { formatDuration } from '../../util/text.js';
import { EXIT, exitWith, reportFailure } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { note } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';
import { settingsOf } from '../shared/settings.js';
import { stopSignal } from '../shared/stop-signal.js';
import { announce, printResults } from './render.js';

export async function runDrill(
  command: Command,
  windows: readonly WindowName[],
  timeoutMs: number | undefined,
): Promise<void> {
  // The user's own ledger and database never reach a child.
  const { ledger: _ledger, db: _db, adoptCluster: _adopt, ...connection } = settingsOf(command);
  const cluster = await openCluster(connection);
  try {
    const plan = await planDrill(cluster, windows);
    const signal = stopSignal();
    note(announce(plan));
    const startMs = performance.now();
    let finished = 0;
    const progress = showProgress(
      (elapsedMs) => `${finished} of ${plan.windows.length} windows done, ${formatDuration(elapsedMs)}`,
    );
    const results = await drill(cluster, plan, {
      connection,
      timeoutMs,
      signal,
      onResult: () => finished++,
      onLeftover: (error) => reportFailure(error, false),
    }).finally(progress.stop);
    await printResults(formatOf(command), plan, results, performance.now() - startMs);
    if (results.some(({ passed }) => !passed)) exitWith(EXIT.faults);
  } finally {
    await cluster.close();
  }
}
