import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { type LocalCluster, startCluster } from '../../dev/index.js';
import { RmqtxError } from '../../model/errors.js';
import type { Finding } from '../../model/verdict.js';
import { shellWord } from '../../util/text.js';
import { formatOf } from '../shared/global-options.js';
import { note, printRow } from '../shared/output.js';
import { BIN } from '../shared/self.js';
import { stopSignal } from '../shared/stop-signal.js';
import { type Scene, STORY, TOPIC } from './story.js';

export async function runDemo(
  command: Command,
  flags: { grpc?: boolean; rocketmqHome?: string },
): Promise<void> {
  const format = formatOf(command);
  // With a machine format, stdout is kept for the one result.
  const out = format === 'table' ? process.stdout : process.stderr;
  const signal = stopSignal();
  const cluster = await startCluster({
    rocketmqHome: flags.rocketmqHome,
    proxy: flags.grpc ? 'local' : 'none',
    quickChecks: true,
    brokerSettings: { transactionCheckInterval: 2000 },
    signal,
    onStep: note,
  });
  try {
    const env = environmentFor(cluster);
    for (const [index, scene] of STORY.entries()) {
      out.write(`\n# ${index + 1}. ${scene.says}\n$ rmqtx ${scene.args.map(shellWord).join(' ')}\n`);
      const child = spawn(process.execPath, [BIN, ...scene.args], { env, stdio: ['ignore', out, out] });
      const stop = (): boolean => child.kill();
      signal.addEventListener('abort', stop);
      const [code, killedBy] = await once(child, 'exit');
      signal.removeEventListener('abort', stop);
      if (signal.aborted) throw new RmqtxError('ABORTED', 'the demo was stopped');
      if (killedBy !== null) out.write(`(killed by ${killedBy})\n`);
      if ((code ?? killedBy) !== scene.ends)
        throw wrong(scene, `it ended with ${code ?? killedBy}, not ${scene.ends}`);
      if (scene.verdicts !== undefined) await verify(scene, env);
    }
  } finally {
    await cluster.stop();
  }
  out.write(
    '\nThe demo passed. Its cluster and ledger are removed. For a cluster that stays: rmqtx dev up\n',
  );
  if (format !== 'table') await printRow(format, { passed: true, steps: STORY.length });
}

/** None of the user's own clusters, ledgers or credentials may reach the demo's commands. */
function environmentFor({ namesrv, endpoints, home }: LocalCluster): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('RMQTX_'))),
    RMQTX_CONTEXT: 'none',
    RMQTX_NAMESRV: namesrv,
    RMQTX_ENDPOINTS: endpoints,
    RMQTX_LEDGER: join(home, 'rmqtx.db'),
  };
}

async function verify(scene: Scene, env: NodeJS.ProcessEnv): Promise<void> {
  const args = [BIN, 'reconcile', TOPIC, '--all', '--json'];
  const { stdout } = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const { findings = [] } = JSON.parse(await text(stdout)) as { findings?: Finding[] };
  const list = (pairs: string[]): string => pairs.sort().join(', ');
  const found = list(findings.map(({ key, verdict }) => `${key} ${verdict}`));
  const expected = list(
    Object.entries(scene.verdicts ?? {}).flatMap(([verdict, orders]) =>
      orders.map((order) => `order-${order} ${verdict}`),
    ),
  );
  if (found !== expected) throw wrong(scene, `expected ${expected}; found ${found}`);
}

function wrong({ args }: Scene, what: string): RmqtxError {
  return new RmqtxError('FAILED', `the demo went wrong at rmqtx ${args[0]}: ${what}`, {
    hint: "the command's own output is above",
  });
}
