import { formatCount, formatDuration } from '../../util/text.js';

export interface Progress {
  stop(): void;
}

const REFRESH_MS = 200;

/** A spinner on stderr, for a terminal only, and only once the work has lasted long enough to need one. */
export function showProgress(describe: (elapsedMs: number) => string): Progress {
  if (!process.stderr.isTTY) return { stop: () => {} };
  const startMs = performance.now();
  let spinner: import('ora').Ora | undefined;
  let stopped = false;
  const timer = setInterval(async () => {
    const { default: ora } = await import('ora');
    if (stopped) return;
    // Reading stdin would swallow piped events and Ctrl-C.
    spinner ??= ora({ discardStdin: false, hideCursor: false });
    spinner.start(describe(performance.now() - startMs));
  }, REFRESH_MS);
  return {
    stop() {
      stopped = true;
      clearInterval(timer);
      spinner?.stop();
    },
  };
}

export function rateText(done: number, total: number | undefined, elapsedMs: number): string {
  const perMs = done / elapsedMs;
  const rate = `${formatCount(perMs * 1000)}/s`;
  if (total === undefined || done === 0) return `${formatCount(done)}, ${rate}`;
  return `${formatCount(done)} of ${formatCount(total)}, ${rate}, ${formatDuration((total - done) / perMs)} left`;
}
