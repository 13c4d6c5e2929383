import type { SecureContext } from 'node:tls';
import { RmqtxError } from '../../model/errors.js';
import type { Deadline } from '../../util/clock.js';
import { type ClusterOptions, REQUEST_TIMEOUT_MS } from '../options.js';
import { Call } from './call.js';
import { Connection } from './connection.js';
import { secureContextFor } from './dial.js';
import { type Endpoint, parseEndpoint } from './endpoint.js';
import { type CallFailure, errorFor, garbled, type Purpose, statusFailure } from './failure.js';
import { Headers, newClientId } from './headers.js';
import { definitions, type Method, type Reply, type Request } from './protocol.js';

export interface CallOptions {
  /** Default: the current connection. */
  readonly connection?: Connection;
  /** Default: an id that never joins a group, and so is sent no checks. */
  readonly clientId?: string;
  /** Default: the request timeout. With `never`, the call stays open for more requests. */
  readonly timeoutMs?: number | 'never';
  /** The request is dropped if this passes before it is written. */
  readonly sendBy?: Deadline;
}

/** Signed calls to one proxy, over a connection that is replaced when it dies. Nothing is retried. */
export class Client {
  readonly endpoint: Endpoint;
  readonly namespace: string;
  private readonly secureContext: SecureContext | undefined;
  private readonly headers: Headers;
  private readonly clientId = newClientId();
  private readonly open = new Set<Connection>();
  private current: Connection | undefined;
  private closed = false;

  constructor(options: ClusterOptions & { endpoints: string }) {
    this.endpoint = parseEndpoint(options.endpoints);
    this.namespace = options.namespace ?? '';
    this.secureContext = options.tls && secureContextFor(options.tls);
    this.headers = new Headers(options);
  }

  /** Undefined once the client is closed. */
  connection(): Connection | undefined {
    if (this.closed) return undefined;
    if (this.current?.alive) return this.current;
    const connection = new Connection(this.endpoint, this.secureContext);
    this.open.add(connection);
    void connection.closed.then(() => this.open.delete(connection));
    this.current = connection;
    return connection;
  }

  resource(name: string): definitions.Resource {
    return new definitions.Resource().setName(name).setResourceNamespace(this.namespace);
  }

  error(failure: CallFailure, purpose: Purpose): RmqtxError {
    return errorFor(failure, this.endpoint.name, purpose);
  }

  /** A call with any number of replies. */
  stream<Answer extends Reply>(
    method: Method<Answer>,
    request: Request,
    {
      connection = this.connection(),
      clientId = this.clientId,
      timeoutMs = REQUEST_TIMEOUT_MS,
      sendBy,
    }: CallOptions,
    onReply: (reply: Answer) => void,
    onEnd: (failure?: CallFailure) => void,
  ): Call | undefined {
    if (connection === undefined) {
      const error = new RmqtxError('ABORTED', `the client of proxy ${this.endpoint.name} is closed`);
      process.nextTick(onEnd, { kind: 'unsent', error });
      return undefined;
    }
    const staysOpen = timeoutMs === 'never';
    const headers = this.headers.for(method.path, clientId, staysOpen ? undefined : timeoutMs);
    const call: Call = new Call(connection, headers, request.serializeBinary(), staysOpen, {
      message: (bytes) => {
        let reply: Answer;
        try {
          reply = method.decode(bytes);
        } catch (cause) {
          return call.end(garbled(cause));
        }
        onReply(reply);
      },
      end: onEnd,
    });
    call.expectWithin(staysOpen ? REQUEST_TIMEOUT_MS : timeoutMs);
    connection.add(call, sendBy);
    return call;
  }

  /** A call with one reply, which is passed on only if its status is OK. */
  unary<Answer extends Reply>(
    method: Method<Answer>,
    request: Request,
    options: CallOptions,
    done: (outcome: { kind: 'ok'; reply: Answer } | CallFailure) => void,
  ): void {
    let reply: Answer | undefined;
    const keep = (answer: Answer): void => {
      reply = answer;
    };
    this.stream(method, request, options, keep, (failure) => {
      if (reply === undefined) done(failure ?? garbled('the reply is empty'));
      else done(statusFailure(reply.getStatus()) ?? { kind: 'ok', reply });
    });
  }

  ask<Answer extends Reply>(
    method: Method<Answer>,
    request: Request,
    purpose: Purpose,
    options: CallOptions = {},
  ): Promise<Answer> {
    return new Promise((resolve, reject) => {
      this.unary(method, request, options, (outcome) => {
        if (outcome.kind === 'ok') resolve(outcome.reply);
        else reject(this.error(outcome, purpose));
      });
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const connection of this.open) connection.destroy();
    await Promise.all([...this.open].map((connection) => connection.closed));
  }
}
