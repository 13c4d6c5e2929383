import type { Command } from 'commander';
import { needDirect } from '../../../broker/cluster.js';
import type { Service } from '../../../jobs/check/stand-in/service.js';
import { prepareTable } from '../../../jobs/check/stand-in/table.js';
import { systemClock as clock } from '../../../util/clock.js';
import { withCluster, withDatabase } from '../../shared/open.js';
import type { StandInRequest } from './request.js';

export async function withService<Result>(
  command: Command,
  { db: location, sql, topic, group, keyFrom }: StandInRequest,
  work: (service: Service) => Promise<Result>,
): Promise<Result> {
  return withDatabase(location, { readOnly: true }, async (db) => {
    const askTable = await prepareTable(db, sql, clock);
    return withCluster(command, (cluster) => {
      const ports = { ...needDirect(cluster, '--check-sql'), producer: cluster.producer };
      return work({ ...ports, topic, group, keyFrom, askTable, clock });
    });
  });
}
