import type { Command } from 'commander';
import { examples } from '../shared/flags.js';

export function define(command: Command): void {
  command
    .description(
      'Start a real RocketMQ, send commits, rollbacks and unknowns, crash a sender, recover, and prove the ' +
        'result. It uses a cluster and a ledger of its own, and removes both. It needs Java and Maven.',
    )
    .option('--grpc', 'send and check through the gRPC proxy')
    .option('--rocketmq-home <folder>', 'use this unpacked release in place of Maven')
    .action(async (flags: { grpc?: boolean; rocketmqHome?: string }) => {
      await (await import('./run.js')).runDemo(command, flags);
    });
  examples(command, 'rmqtx demo');
}
