import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { withLock } from '../../src/dev/lock.js';

/** Version 0.1.0, the release that wrote format 1. */
const COMMIT = 'f9848ea';
const ROOT = fileURLToPath(new URL('../../', import.meta.url));

/** Builds that release from git history, once, and returns its bin/rmqtx.js. */
export function format1Release(): Promise<string> {
  const modules = realpathSync(join(ROOT, 'node_modules'));
  const home = join(modules, `.cache/rmqtx-${COMMIT}`);
  mkdirSync(join(modules, '.cache'), { recursive: true });
  return withLock(home, async () => {
    if (!existsSync(home)) {
      const draft = `${home}.draft`;
      rmSync(draft, { recursive: true, force: true });
      mkdirSync(draft);
      const run = (command: string, ...args: string[]) => promisify(execFile)(command, args, { cwd: ROOT });
      await run(
        'git',
        'archive',
        '-o',
        `${draft}/source.tar`,
        COMMIT,
        'src',
        'bin',
        'package.json',
        'tsconfig.json',
      );
      await run('tar', '-xf', `${draft}/source.tar`, '-C', draft);
      await run(join(modules, '.bin/tsc'), '--project', draft, '--noCheck');
      renameSync(draft, home);
    }
    return join(home, 'bin/rmqtx.js');
  });
}
