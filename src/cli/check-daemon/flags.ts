import { InvalidArgumentError } from 'commander';
import { type Address, parseAddress } from '../../broker/address.js';
import type { Decision } from '../../model/script.js';

export const LOG_FORMATS = ['text', 'json'] as const;
export const ALERT_FORMATS = ['json', 'slack', 'dingtalk', 'feishu', 'wecom'] as const;
export type AlertFormat = (typeof ALERT_FORMATS)[number];

export interface DaemonFlags {
  untilSettled?: boolean;
  timeout?: number;
  onUnknown: Decision | 'hold';
  maxConcurrent?: number;
  maxQueued?: number;
  checkExec?: string;
  checkExecTimeout?: number;
  checkExecConcurrency?: number;
  checkRollbackAfter?: number;
  listen?: Address;
  logFormat?: (typeof LOG_FORMATS)[number];
  alertUrl?: string;
  alertFormat?: AlertFormat;
  alertTest?: boolean;
}

/** Without a host it is loopback. Port 0 takes any free one. */
export function listenAddress(text: string): Address {
  const full = text.replace(/^:?(?=\d+$)/, '127.0.0.1:');
  try {
    return full.endsWith(':0') ? { ...parseAddress(`${full}1`), port: 0 } : parseAddress(full);
  } catch {
    throw new InvalidArgumentError('Give a port such as 9464, or an address such as 0.0.0.0:9464.');
  }
}
