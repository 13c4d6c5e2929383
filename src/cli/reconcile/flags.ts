export interface ReconcileFlags {
  /** Instants, in Unix milliseconds. */
  since?: number;
  until?: number;
  full?: boolean;
  all?: boolean;
  repair?: boolean;
  dryRun?: boolean;
  yes?: boolean;
  accept?: string[];
  auditGroup?: string;
  consumerGroup?: string[];
  html?: string;
  query?: string;
  keysFile?: string;
  keyFrom?: string;
  tag?: string;
  timeZone?: string;
  keyColumn?: string;
  timeColumn?: string;
  encoding?: string;
}
