import type { Queue } from '../model/queue.js';
import type { Message } from './message.js';

export interface GroupClient {
  readonly clientId: string;
  /** Unknown to an account that may only consume. */
  readonly address?: string;
  readonly language?: string;
}

export interface Online {
  readonly clients: readonly GroupClient[];
  readonly subscriptions: readonly { readonly topic: string; readonly filter: string }[];
  /** Whether the broker shares out single messages, as for gRPC and pop clients, and not whole queues. */
  readonly pops: boolean;
  /** Whether the clients read the retry topic of pull consumers, as every Java push consumer does. */
  readonly pullsRetries: boolean;
}

/** A message that goes to one group alone. */
export interface HandBack {
  readonly message: Message;
  /** The topic that it was first sent to. */
  readonly topic: string;
  /** Pull and pop consumers each have their own retry topic. */
  readonly to: 'pull' | 'pop' | 'dead-letters';
  /** The dead letter that it is, or that it replays. */
  readonly letterId: string;
  /** Its work has been done since, so it only marks the dead letter as dealt with. */
  readonly applied?: boolean;
}

/** The sole right to do something on one broker. It ends with its connection, and so with its process. */
export interface Turn {
  /** Requests that are made while this is true travel on that connection. */
  readonly held: boolean;
  release(): Promise<void>;
}

/** Consumer groups. */
export interface Groups {
  /** Creates the consumer group if it is missing, and leaves an existing one as it is. */
  ensure(broker: string, group: string): Promise<void>;
  /** With its offsets. */
  delete(broker: string, group: string): Promise<void>;
  commitOffset(group: string, queue: Queue, offset: number): Promise<void>;
  /** The users' topics on which the group has an offset. */
  topics(broker: string, group: string): Promise<readonly string[]>;
  online(broker: string, group: string): Promise<Online>;
  /** Whether the broker is known to keep unacknowledged messages where no reader can see them. */
  hidesUnacknowledged(broker: string): Promise<boolean>;
  /** Sends each once, in order. If it throws, some may be stored. */
  handBack(broker: string, group: string, messages: readonly HandBack[]): Promise<void>;
  /** Waits until no other process has the turn of that name, and what its last holder sent has been stored. */
  takeTurn(broker: string, name: string, signal?: AbortSignal): Promise<Turn>;
}
