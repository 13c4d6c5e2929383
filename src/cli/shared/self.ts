import { fileURLToPath } from 'node:url';

/** This installation's command, for running it in a child process. */
export const BIN = fileURLToPath(new URL('../../../bin/rmqtx.js', import.meta.url));
