import type { Command } from 'commander';
import { addGlobalOptions } from './shared/global-options.js';

// Importing a CommonJS package parses it twice, which was a tenth of the time to print --help.
const commander: typeof import('commander') = process
  .getBuiltinModule('node:module')
  .createRequire(import.meta.url)('commander');
const { CommanderError } = commander;

/** Each has a folder here, whose `command.ts` is loaded only when it is named, so that start-up stays quick. */
const COMMANDS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  'The main job:': {
    topic: 'create, list, describe or delete topics',
    apply: 'create and update the topics and groups of rmqtx.yaml',
    send: 'send events as transactional messages',
    'check-daemon': "answer the broker's checks from the ledger",
    resolve: 'decide keys that are held',
    reconcile: 'compare the ledger, or your own table, with the topic',
  },
  'Business work:': {
    consume: 'read committed events, or apply each once',
    group: 'list, describe, create or delete consumer groups, or replay dead letters',
    relay: 'publish the rows of an outbox table',
  },
  'In an incident:': {
    status: 'show counts by state, the oldest unsettled event and live checkers',
    trace: "show one key's timeline",
    half: 'list or resume pending and discarded halves',
    doctor: 'test each hop and name the fix',
    drill: 'run each failure window against a cluster',
  },
  'Set-up:': {
    ledger: 'create, back up, export or prune the ledger',
    dev: 'run a real RocketMQ on this machine',
    demo: 'watch the whole story on a cluster of its own',
    context: 'save connection settings under a name',
    completion: 'print a shell completion script',
  },
};

export interface CommandModule {
  define(command: Command): void;
}

export async function buildProgram(load: (name: string) => boolean): Promise<Command> {
  const program = new commander.Command('rmqtx')
    .description('RocketMQ transactional messages with a durable ledger.')
    .version('0.1.0')
    .exitOverride()
    .configureOutput({ outputError: () => {} })
    .addHelpText('after', '\nExample:\n  rmqtx demo\n\nEach command has its own --help.');
  addGlobalOptions(program);
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    for (const [name, summary] of Object.entries(commands)) {
      const command = program.command(name).summary(summary).helpGroup(heading);
      command.addHelpText('afterAll', '\nConnection and output options: rmqtx --help');
      if (load(name)) ((await import(`./${name}/command.js`)) as CommandModule).define(command);
    }
  }
  // Each module costs the bare --help a millisecond or two.
  if (program.commands.some((command) => load(command.name())))
    (await import('./shared/flag-rules.js')).refuseRepeats(program);
  return program;
}

export async function main(argv: readonly string[]): Promise<void> {
  // A reader that has seen enough, such as `head`, must not interrupt work or cause a stack trace.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE') throw error;
    });
  }
  let program: Command | undefined;
  try {
    program = await buildProgram((name) => argv.includes(name));
    await program.parseAsync(argv, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return;
    if (error instanceof CommanderError && error.code === 'commander.help') {
      process.exitCode = 2;
      return;
    }
    const { reportFailure, parseFailure } = await import('./shared/failure.js');
    const json = argv.includes('--json') || program?.opts().output === 'json';
    reportFailure(error instanceof CommanderError ? parseFailure(error, program) : error, json);
  }
}
