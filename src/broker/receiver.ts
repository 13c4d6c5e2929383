import type { Message } from './message.js';

export interface Delivery {
  readonly message: Message;
  /** Until this resolves, the broker will deliver the message again. */
  acknowledge(): Promise<void>;
  /** In place of acknowledging it: moves it to the group's dead-letter topic. */
  giveUp(): Promise<void>;
}

/** Reads a topic through a consumer group, which is the only reading that gRPC offers. */
export interface Receiver {
  /** Waits a few seconds at most. An empty result doesn't mean that the topic is drained. */
  receive(count: number, signal?: AbortSignal): Promise<readonly Delivery[]>;
  close(): Promise<void>;
}
