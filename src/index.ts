export type { Credentials, TlsOptions } from './broker/options.js';
export type { DaemonOptions } from './jobs/check/daemon.js';
export type { Notice } from './jobs/check/notices.js';
export type { ConsumedEvent, ConsumeSummary } from './jobs/consume/types.js';
export type { Repair } from './jobs/reconcile/ledger/repair.js';
export type { Gap, Report } from './jobs/reconcile/report.js';
export type { SendSummary } from './jobs/send/send-all.js';
export type { Resolution } from './jobs/settle/resolve.js';
export type { CreateTopicOptions } from './jobs/topic/topic.js';
export {
  type ApplyOptions,
  type Client,
  connect,
  type ReconcileOptions,
  type Reconciliation,
} from './library/client.js';
export type { BulkEvent } from './library/input.js';
export type { Prepared } from './library/prepared.js';
export type { BusinessTransaction, ConnectOptions, EventInput, Receipt } from './library/types.js';
export { type ErrorCode, RmqtxError } from './model/errors.js';
export type { Decision, Word } from './model/script.js';
export type { Finding, Verdict } from './model/verdict.js';
export type { Entry as LogEntry } from './monitor/log.js';
export type { MonitorOptions } from './monitor/options.js';
