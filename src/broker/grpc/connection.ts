import type { ClientHttp2Stream } from 'node:http2';
import type { SecureContext } from 'node:tls';
import { RmqtxError } from '../../model/errors.js';
import type { Deadline } from '../../util/clock.js';
import { tooLate } from '../producer.js';
import type { Call, Carrier } from './call.js';
import { type Dialled, dial } from './dial.js';
import type { Endpoint } from './endpoint.js';

/** A client has 2^30 stream ids on a connection, which a busy sender uses up in days. */
const MAX_CALLS = 2 ** 29;

/** One HTTP/2 connection to a proxy. It never reconnects, so a handle can be tied to it. */
export class Connection implements Carrier {
  replies = 0;
  readonly closed: Promise<void>;
  private readonly dialled: Dialled;
  private waiting: Call[] | undefined = [];
  private calls = 0;
  /** How many requests under each deadline the session has yet to write. */
  private readonly unwritten = new Map<Deadline, number>();

  constructor(endpoint: Endpoint, secureContext: SecureContext | undefined) {
    const mayWrite = (): boolean => ![...this.unwritten.keys()].some((sendBy) => sendBy.passed());
    this.dialled = dial(endpoint, secureContext, mayWrite, (error) => {
      const waiting = this.waiting ?? [];
      this.waiting = undefined;
      if (error !== undefined) this.destroy();
      for (const call of waiting) {
        if (error === undefined) this.add(call);
        else call.end({ kind: 'unsent', error });
      }
    });
    this.closed = new Promise((resolve) => this.dialled.socket.once('close', () => resolve()));
  }

  /** Whether it takes new calls. After the proxy's GOAWAY it only finishes old ones. */
  get alive(): boolean {
    const { session, socket } = this.dialled;
    return !(session.closed || session.destroyed || socket.destroyed);
  }

  /** Only a handle's request has a deadline, and its connection is open already. */
  add(call: Call, sendBy?: Deadline): void {
    if (sendBy?.passed()) process.nextTick(() => call.end({ kind: 'unsent', error: tooLate() }));
    else if (this.waiting !== undefined) this.waiting.push(call);
    else if (this.alive) {
      const stream = call.start(this.dialled.session);
      if (stream && sendBy) this.countUntilWritten(stream, sendBy);
      if (++this.calls === MAX_CALLS) setImmediate(() => this.dialled.session.close());
    } else {
      const error = new RmqtxError('BROKER_UNREACHABLE', 'the connection to the proxy was closed', {
        hint: 'check that the proxy is running',
      });
      process.nextTick(() => call.end({ kind: 'unsent', error }));
    }
  }

  destroy(): void {
    this.dialled.reset();
  }

  private countUntilWritten(stream: ClientHttp2Stream, sendBy: Deadline): void {
    const count = (change: number): void => {
      const left = (this.unwritten.get(sendBy) ?? 0) + change;
      if (left > 0) this.unwritten.set(sendBy, left);
      else this.unwritten.delete(sendBy);
    };
    const over = (): void => {
      stream.off('finish', over).off('close', over);
      count(-1);
    };
    count(1);
    stream.on('finish', over).on('close', over);
  }
}
