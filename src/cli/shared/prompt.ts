import { messageOf, RmqtxError } from '../../model/errors.js';

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Turns a check that throws into a prompt's `validate`. */
export function validator(check: (text: string) => void): (text: string) => string | true {
  return (text) => {
    try {
      check(text);
      return true;
    } catch (error) {
      return messageOf(error);
    }
  };
}

/** Returns only on a yes. Without a terminal there is nobody to ask, so the command needs --yes. */
export async function confirm(action: string): Promise<void> {
  if (!canAsk()) {
    throw new RmqtxError('USAGE', `confirmation is needed to ${action}`, { hint: 'add --yes to confirm' });
  }
  const { default: inquirer } = await import('inquirer');
  const message = `${action.charAt(0).toUpperCase()}${action.slice(1)}?`;
  const { sure } = await inquirer
    .createPromptModule({ output: process.stderr })([
      { type: 'confirm', name: 'sure', message, default: false },
    ])
    .catch(() => ({ sure: false }));
  if (!sure) throw new RmqtxError('ABORTED', 'cancelled at the prompt; nothing was changed');
}
