import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { InvalidArgumentError, Option, program } from 'commander';
import { reportFailure } from '../../dist/cli/shared/failure.js';
import { durationMs, examples, integer } from '../../dist/cli/shared/flags.js';
import { note } from '../../dist/cli/shared/output.js';
import { stopSignal } from '../../dist/cli/shared/stop-signal.js';
import { markdown } from './report.js';
import { allRows, runRow } from './rows.js';
import { javaBare } from './senders.js';
import { openStage } from './stage.js';
import { withTrial } from './trial.js';

const known = await allRows();
const names = known.map(({ name }) => name).join(', ');

function rowsNamed(text) {
  const rows = text.split(',').map((name) => known.find((row) => row.name === name));
  if (rows.includes(undefined)) throw new InvalidArgumentError(`The rows are ${names}.`);
  return rows;
}

function fraction(text) {
  if (Number(text) > 0 && Number(text) <= 10) return Number(text);
  throw new InvalidArgumentError('Give a number above 0, and at most 10.');
}

examples(program, 'npm run bench -- --rows send,reconcile --runs 5', 'npm run bench -- --scale 0.01 --runs 1')
  .name('npm run bench --')
  .description('Run rmqtx beside its peers on one warmed broker. Exit 1 if a run failed.')
  .option('--rows <a,b>', `only these of: ${names}`, rowsNamed)
  .option('--runs <n>', 'runs of each contender', integer(1, 100), 3)
  .option('--scale <factor>', 'multiply every count of events', fraction, 1)
  .addOption(
    new Option('--delay <duration>', 'add this to each round trip')
      .argParser(durationMs)
      .conflicts('namesrv'),
  )
  .option('--namesrv <host:port>', 'use this cluster in place of starting one')
  .option('--endpoints <host:port>', "that cluster's gRPC proxy")
  .option('--out <file>', 'where the JSON goes', fileURLToPath(new URL('results.json', import.meta.url)))
  .parse();

const { rows = known, runs, scale, delay: delayMs = 0, namesrv, endpoints, out } = program.opts();
const options = { runs, scale, delayMs, namesrv, endpoints, signal: stopSignal(), onStep: note };
const machine = {
  cpu: cpus()[0]?.model,
  cores: availableParallelism(),
  memoryMb: Math.round(totalmem() / 2 ** 20),
  node: process.versions.node,
};
const results = { date: new Date().toISOString(), machine, options: { runs, scale, delayMs }, rows: [] };

let stage;
try {
  for (const row of rows) {
    if (!row.offline && (stage === undefined || (await stage.trim()))) {
      stage ??= await openStage(options);
      note('warming the broker');
      await withTrial(stage, options, javaBare(200_000)).catch((error) => note(`warming: ${error.message}`));
    }
    results.rows.push(await runRow(row, stage ?? {}, options));
    writeFileSync(out, `${JSON.stringify(results, null, 1)}\n`);
  }
} catch (error) {
  reportFailure(error, false);
} finally {
  await stage?.close();
}
console.log(markdown(results));
if (results.rows.some(({ errors }) => errors.length > 0)) process.exitCode = 1;
