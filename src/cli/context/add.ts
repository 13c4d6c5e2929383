import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { Command } from 'commander';
import { parseAddress } from '../../broker/address.js';
import { openCluster } from '../../broker/open.js';
import { testConnection } from '../../jobs/doctor/entry.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import { formatOf } from '../shared/global-options.js';
import { note } from '../shared/output.js';
import { canAsk } from '../shared/prompt.js';
import { connectionOf, givenTo, warnIfOverruled } from '../shared/settings.js';
import { printRows, rowOf } from './describe.js';
import { listOf, type Saved, withFullPaths, withoutBlanks } from './saved.js';
import { currentName, fileOf, readContext, useContext, writeContext } from './store.js';

export interface AddFlags {
  test: boolean;
  use?: boolean;
  replace?: boolean;
}

export async function addContext(command: Command, name: string, flags: AddFlags): Promise<void> {
  const file = fileOf(name);
  const saved = withFullPaths(await gather(command));
  if (!flags.replace && existsSync(file) && !isDeepStrictEqual(readContext(name), saved)) {
    throw new RmqtxError('USAGE', `context ${name} exists, with other settings`, { hint: 'add --replace' });
  }
  for (const address of listOf(`${saved.namesrv ?? ''} ${saved.endpoints ?? ''}`)) parseAddress(address);
  if (flags.test) await test(saved);
  writeContext(name, saved);
  if (flags.use) useContext(name);
  const row = rowOf(name, currentName(), saved);
  await printRows(formatOf(command), { ...row, tested: flags.test, file }, [row]);
  note(`${flags.test ? 'The cluster answered. ' : ''}Saved in ${file}`);
  if (row.current) warnIfOverruled(name, givenTo(command), saved);
  else note(`To make it the current context: rmqtx context use ${name}`);
}

async function gather(command: Command): Promise<Saved> {
  const { namesrv, endpoints, secretKey, secretKeyFile, ...rest } = givenTo(command);
  const isFlag = (option: string): boolean => command.getOptionValueSourceWithGlobals(option) === 'cli';
  const byFlag = isFlag('namesrv') || isFlag('endpoints');
  const given = withoutBlanks({
    // Beside an address in a flag, one in the environment probably belongs to another cluster.
    namesrv: isFlag('namesrv') || !byFlag ? namesrv : undefined,
    endpoints: isFlag('endpoints') || !byFlag ? endpoints : undefined,
    ...rest,
    ...(rest.accessKey && (secretKey ? { secretKey } : { secretKeyFile })),
  });
  const saved = !byFlag && canAsk() ? await (await import('./ask.js')).askForContext(given) : given;
  if (listOf(saved.namesrv ?? '').length > 0 || saved.endpoints) return saved;
  throw new RmqtxError('USAGE', 'a context needs a cluster', { hint: 'give --namesrv or --endpoints' });
}

async function test(saved: Saved): Promise<void> {
  try {
    const cluster = await openCluster(connectionOf(saved));
    await testConnection(cluster).finally(() => cluster.close());
  } catch (cause) {
    const { code, message, hint } = asRmqtxError(cause);
    const hints = [hint, 'nothing was saved; --no-test saves without trying'].filter(Boolean).join('; ');
    throw new RmqtxError(code, message, { hint: hints, cause });
  }
}
