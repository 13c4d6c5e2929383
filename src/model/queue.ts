/** One queue of a topic, on the broker of that name. */
export interface Queue {
  readonly topic: string;
  readonly broker: string;
  readonly queueId: number;
}

export function queueName({ topic, broker, queueId }: Queue): string {
  return `${topic}/${broker}/${queueId}`;
}

/** A record that was read. A broker loses only the end of its log, so while this one is there, all before it are. */
export interface Anchor {
  readonly offset: number;
  readonly identity: string;
}
