export interface GroupConfig {
  /** How often a message that failed is delivered again before it becomes a dead letter. */
  readonly retries: number;
  /** Absent on 4.9, where each consumer chooses for itself. */
  readonly ordered: boolean | undefined;
}

/** The settings of consumer groups. */
export interface GroupConfigs {
  /** Users' groups only. There is no look at one group: that request creates the group if it is missing. */
  list(broker: string): Promise<ReadonlyMap<string, GroupConfig>>;
  /** Creates or changes these groups, and leaves every setting that isn't given as it is. */
  put(broker: string, groups: ReadonlyMap<string, Partial<GroupConfig>>): Promise<void>;
}

const BUILT_IN =
  /^(CID_RMQ_SYS_|CID_ONS(-HTTP-PROXY|API_(OWNER|PERMISSION|PULL))$|(TOOLS_CONSUMER|FILTERSRV_CONSUMER|SELF_TEST_C_GROUP|CID_DefaultHeartBeatSyncerTopic)$)/;

export function isBuiltInGroup(group: string): boolean {
  return BUILT_IN.test(group);
}
