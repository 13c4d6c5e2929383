import type { Command } from 'commander';
import type { Saved } from '../context/saved.js';

export const FORMATS = ['table', 'json', 'jsonl', 'csv'] as const;
export type Format = (typeof FORMATS)[number];

export interface GlobalFlags extends Saved {
  adoptCluster?: boolean;
  context?: string;
  config?: string;
  output?: Format | 'yaml';
  json?: boolean;
}

export function addGlobalOptions(program: Command): void {
  const add = (flags: string, help: string, variable?: string): void => {
    const option = program.createOption(flags, help);
    program.addOption(variable === undefined ? option : option.env(variable));
  };
  add('-n, --namesrv <host:port>', 'name servers, joined by ; (default: 127.0.0.1:9876)', 'RMQTX_NAMESRV');
  add('--cluster <name>', 'work on this cluster, where the name servers list several', 'RMQTX_CLUSTER');
  add('--endpoints <host:port>', 'send, check and consume through this gRPC proxy', 'RMQTX_ENDPOINTS');
  add('--namespace <name>', "a cloud service's namespace, over gRPC", 'RMQTX_NAMESPACE');
  add(
    '--address-map <from=to,…>',
    'reach brokers at other addresses than they advertise',
    'RMQTX_ADDRESS_MAP',
  );
  add('--access-key <key>', 'sign requests; the secret comes from RMQTX_SECRET_KEY', 'RMQTX_ACCESS_KEY');
  add('--tls', 'use TLS and verify certificates');
  add('--tls-ca <file>', 'trust this CA; implies --tls');
  add('--tls-cert <file>', 'client certificate; implies --tls');
  add('--tls-key <file>', "the client certificate's key");
  add('--ledger <path|url>', 'SQLite file, postgres:// or mysql:// (default: ./rmqtx.db)', 'RMQTX_LEDGER');
  add('--ledger-schema <name>', "the PostgreSQL schema of the ledger's tables", 'RMQTX_LEDGER_SCHEMA');
  add('--db <path|url>', 'your own database, for relay, audits and --check-sql', 'RMQTX_DB');
  add('--adopt-cluster', 'let the ledger work with a cluster that it has not seen');
  add(
    '--context <name>',
    'use these saved settings, or none (default: the current context)',
    'RMQTX_CONTEXT',
  );
  add('--config <file>', 'topics and groups, for apply (default: ./rmqtx.yaml)', 'RMQTX_CONFIG');
  const output = program.createOption('-o, --output <format>', 'format of the result; yaml is for lists');
  program.addOption(output.choices([...FORMATS, 'yaml']));
  add('--json', 'the same as --output json');
  program.hook('preAction', async (_, command) => {
    if (!wantsYaml(command) || printingYaml.has(command)) return;
    const { refuseUsage } = await import('./failure.js');
    refuseUsage('only topic list and group list print yaml', `use one of: ${FORMATS.join(', ')}`);
  });
}

const printingYaml = new WeakSet<Command>();

export function offerYaml(command: Command): Command {
  printingYaml.add(command);
  return command;
}

export function wantsYaml(command: Command): boolean {
  const { json, output } = command.optsWithGlobals<GlobalFlags>();
  return !json && output === 'yaml';
}

export function formatOf(command: Command): Format {
  const { json, output = 'table' } = command.optsWithGlobals<GlobalFlags>();
  if (json) return 'json';
  return output === 'yaml' ? 'table' : output;
}
