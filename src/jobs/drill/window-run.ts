import { hasCode, messageOf } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import { type DrillSetup, type Facts, Fixture } from './fixture.js';
import type { WindowName } from './names.js';
import { type Expected, RESULT, WINDOWS } from './windows.js';

const STEPS = ['fault', 'recovery', 'result'] as const;

export interface StepResult {
  readonly step: (typeof STEPS)[number];
  readonly passed: boolean;
  readonly expected: string;
  readonly observed: string;
  /** Since the window began. */
  readonly atMs: number;
}

export interface WindowResult {
  readonly name: WindowName;
  readonly passed: boolean;
  /** Of the step that failed, or else of the result. */
  readonly expected: string;
  readonly observed: string;
  readonly elapsedMs: number;
  /** Up to the first that failed. */
  readonly steps: readonly StepResult[];
}

function meets(facts: Facts, expected: Expected): boolean {
  return Object.entries(expected).every(([name, allowed]) =>
    [allowed].flat().some((value) => value === facts[name]),
  );
}

function describeFacts(facts: Expected): string {
  return Object.entries(facts)
    .map(([name, value]) => `${name}: ${[value].flat().join(' or ')}`)
    .join('; ');
}

/** Runs one window to its end or its first failed step. Only a refusal is thrown, since it is no finding. */
export async function runWindow(
  setup: DrillSetup,
  name: WindowName,
  topic: string,
  signal: AbortSignal,
): Promise<WindowResult> {
  const window = WINDOWS[name];
  const expectations = { fault: window.fault, recovery: window.recovery, result: RESULT };
  const startMs = systemClock.elapsedMs();
  const fixture = await Fixture.open(setup, topic, signal);
  const script = (async function* (): AsyncGenerator<Facts> {
    await fixture.prepare();
    yield* window.run(fixture);
    yield await fixture.result();
  })();
  const steps: StepResult[] = [];
  try {
    for (const step of STEPS) {
      const facts: Facts = await script.next().then(
        ({ value }) => value,
        (error: unknown) => {
          if (hasCode(error, 'PERMISSION_DENIED')) throw error;
          return { error: messageOf(error) };
        },
      );
      const passed = meets(facts, expectations[step]);
      const atMs = Math.round(systemClock.elapsedMs() - startMs);
      const expected = describeFacts(expectations[step]);
      steps.push({ step, passed, expected, observed: describeFacts(facts), atMs });
      if (!passed) break;
    }
  } finally {
    await fixture.close();
  }
  const { passed, expected, observed, atMs } = steps.at(-1) as StepResult;
  return { name, passed, expected, observed, elapsedMs: atMs, steps };
}
