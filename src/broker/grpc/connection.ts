import type { SecureContext } from 'node:tls';
import { RmqtxError } from '../../model/errors.js';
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

  constructor(endpoint: Endpoint, secureContext: SecureContext | undefined) {
    this.dialled = dial(endpoint, secureContext, (error) => {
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

  add(call: Call): void {
    if (this.waiting !== undefined) this.waiting.push(call);
    else if (this.alive) {
      call.start(this.dialled.session);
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
}
