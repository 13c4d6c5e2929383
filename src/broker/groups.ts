import type { Queue } from '../model/queue.js';

/** Consumer groups. */
export interface Groups {
  /** Creates the consumer group if it is missing, and leaves an existing one as it is. */
  ensure(broker: string, group: string): Promise<void>;
  /** With its offsets. */
  delete(broker: string, group: string): Promise<void>;
  commitOffset(group: string, queue: Queue, offset: number): Promise<void>;
}
