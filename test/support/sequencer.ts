import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Longest first, so that none is left to run alone at the end. Vitest itself knows times only on a rerun. */
const FIRST = [
  // The failovers take turns beside this one, rather than compete with each other.
  'slow/heavy/package',
  'slow/heavy/failover-controller',
  'slow/heavy/failover-other',
  'slow/heavy/maintenance',
  'slow/heavy/simulation',
  'slow/heavy/storm',
  'slow/heavy/backlog',
  'slow/dev',
  'slow/faults',
  'slow/versions',
  'slow/halves',
  'slow/grpc-faults',
  'slow/business-databases',
  'slow/daemon',
  // These two share a cluster.
  'slow/drill-secure',
  'slow/grpc-security',
  'simulation/simulation',
];

export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => {
      const index = FIRST.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
      return index < 0 ? FIRST.length : index;
    };
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}
