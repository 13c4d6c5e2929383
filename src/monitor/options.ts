import { type Address, parseAddress } from '../broker/address.js';
import { quote, RmqtxError } from '../model/errors.js';
import type { LogTarget } from './log.js';

export const ALERT_FORMATS = ['json', 'slack', 'dingtalk', 'feishu', 'wecom'] as const;
export type AlertFormat = (typeof ALERT_FORMATS)[number];

export interface MonitorOptions {
  /** Serves /healthz, /readyz and /metrics on this port of loopback, or at this `host:port`. */
  readonly listen?: number | string;
  /** The webhook for alerts. Default: RMQTX_ALERT_URL. */
  readonly alertUrl?: string;
  /** Default: RMQTX_ALERT_FORMAT, or else by the URL's host. */
  readonly alertFormat?: AlertFormat;
  /** Signs alerts for DingTalk and Feishu. Default: RMQTX_ALERT_SECRET. */
  readonly alertSecret?: string;
  /** Lines on stderr in that form, or a function that takes each entry. Default: no log. */
  readonly log?: LogTarget;
}

/** Without a host it is loopback. Port 0 takes any free one. */
export function listenAddress(listen: number | string): Address {
  const full = String(listen).replace(/^:?(?=\d+$)/, '127.0.0.1:');
  try {
    return full.endsWith(':0') ? { ...parseAddress(`${full}1`), port: 0 } : parseAddress(full);
  } catch {
    throw new RmqtxError('USAGE', `cannot listen on ${quote(String(listen))}`, {
      hint: 'give a port such as 9464, or an address such as 0.0.0.0:9464',
    });
  }
}
