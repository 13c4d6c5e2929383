import inquirer from 'inquirer';
import { parseAddress } from '../../broker/address.js';
import { DEFAULT_NAMESRV } from '../../broker/open.js';
import { RmqtxError } from '../../model/errors.js';
import { validator } from '../shared/prompt.js';
import { listOf, type Saved, withoutBlanks } from './saved.js';

const addressProblem = validator((text) => {
  for (const address of listOf(text)) parseAddress(address);
});

/** A URL can hold a password, so what follows its scheme is never shown. */
function masked(location: string): string {
  return location.replace(/(?<=:\/\/).+/s, (rest) => '*'.repeat(rest.length));
}

/** Asks for what `given` leaves open. */
export async function askForContext(given: Saved): Promise<Saved> {
  const answers = await inquirer
    .createPromptModule({ output: process.stderr })<Saved>(
      [
        {
          type: 'input',
          name: 'endpoints',
          message: 'gRPC proxy, if you reach RocketMQ through one:',
          validate: addressProblem,
        },
        {
          type: 'input',
          name: 'namesrv',
          message: 'Name servers:',
          default: ({ endpoints }: Saved) => (endpoints ? undefined : DEFAULT_NAMESRV),
          validate: addressProblem,
        },
        { type: 'input', name: 'accessKey', message: 'Access key, if any:' },
        {
          type: 'password',
          name: 'secretKey',
          message: 'Secret key:',
          when: ({ accessKey }) => Boolean(accessKey) && !given.secretKeyFile,
        },
        {
          type: 'confirm',
          name: 'tls',
          message: 'Use TLS?',
          default: false,
          when: !given.tlsCa && !given.tlsCert,
        },
        {
          type: 'input',
          name: 'tlsCa',
          message: "CA file, if not the system's:",
          when: ({ tls }) => Boolean(tls),
        },
        {
          type: 'input',
          name: 'ledger',
          message: 'Ledger file or URL, if not ./rmqtx.db:',
          transformer: masked,
        },
      ],
      { ...given },
    )
    .catch((cause: unknown) => {
      throw new RmqtxError('ABORTED', 'cancelled at the prompt; nothing was saved', { cause });
    });
  return withoutBlanks(answers);
}
