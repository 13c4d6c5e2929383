import type { Param, Rows, Sql, TextRow, UserStatement, Value } from '../database.js';
import type { Driver } from './driver.js';

/** The port's statements, on whichever connection `call` provides. */
export abstract class ServerSql implements Sql {
  abstract call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result>;

  async rows<Row extends readonly unknown[]>(sql: string, params: readonly Param[] = []): Promise<Row[]> {
    return (await this.call((driver) => driver.query(sql, params))).rows as unknown as Row[];
  }

  async run(sql: string, params: readonly Param[] = []): Promise<number> {
    return (await this.call((driver) => driver.query(sql, params))).count;
  }

  async insert(rows: Rows): Promise<number> {
    return rows.values.length === 0 ? 0 : this.call((driver) => driver.insert(rows));
  }

  execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    return this.call((driver) => driver.execute(statement, values));
  }

  nowMs(): Promise<number> {
    return this.call((driver) => driver.nowMs());
  }
}
