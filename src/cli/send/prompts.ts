import inquirer from 'inquirer';
import { RmqtxError } from '../../model/errors.js';
import type { Word } from '../../model/script.js';
import { validateKey } from '../../model/validate.js';
import { canAsk, validator } from '../shared/prompt.js';
import type { SendFlags } from './command.js';

const prompt = inquirer.createPromptModule({ output: process.stderr });

function cancelled(error: unknown): never {
  throw new RmqtxError('ABORTED', 'cancelled at the prompt; nothing was committed', { cause: error });
}

/** Asks for whatever the flags leave open. */
export async function askForEvent(flags: SendFlags): Promise<SendFlags> {
  if (!canAsk()) {
    throw new RmqtxError('USAGE', '--interactive needs a terminal', {
      hint: 'use --key, --body and --script',
    });
  }
  const { key, body, tag } = await prompt<{ key?: string; body?: string; tag?: string }>([
    {
      type: 'input',
      name: 'key',
      message: 'Business key:',
      when: flags.key === undefined,
      validate: validator(validateKey),
    },
    { type: 'input', name: 'body', message: 'Body:', when: flags.body === undefined, required: true },
    { type: 'input', name: 'tag', message: 'Tag (optional):', when: (flags.tag ?? flags.body) === undefined },
  ]).catch(cancelled);
  // Typed text is the body itself, never a file's name.
  return {
    ...flags,
    key: key ?? flags.key,
    body: body?.replace(/^@/, '@@') ?? flags.body,
    tag: tag || flags.tag,
  };
}

export async function askForDecision(): Promise<Word> {
  const { word } = await prompt<{ word: Word }>([
    {
      type: 'select',
      name: 'word',
      message: "The half is stored, and consumers can't see it. Decision:",
      choices: [
        { value: 'commit', description: 'Deliver it now' },
        { value: 'rollback', description: 'Never deliver it' },
        { value: 'unknown', description: 'Hold it until rmqtx resolve' },
        { value: 'unknown:commit', description: 'Commit without telling the broker; its check settles it' },
        { value: 'unknown:rollback', description: 'Roll back without telling the broker' },
      ],
    },
  ]).catch(cancelled);
  return word;
}
