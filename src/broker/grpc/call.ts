import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from 'node:http2';
import { unescape as percentDecode } from 'node:querystring';
import { type CallFailure, garbled } from './failure.js';
import { FrameReader, frame } from './frames.js';

/** The connection, as its calls see it. */
export interface Carrier {
  /** Grows whenever the proxy is heard. */
  replies: number;
  destroy(): void;
}

export interface Listener {
  message(bytes: Buffer): void;
  /** Runs once, and last. */
  end(failure?: CallFailure): void;
}

/** One gRPC call. */
export class Call {
  private listener: Listener | undefined;
  private stream: ClientHttp2Stream | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly carrier: Carrier,
    private readonly headers: OutgoingHttpHeaders,
    private readonly request: Uint8Array,
    private readonly staysOpen: boolean,
    listener: Listener,
  ) {
    this.listener = listener;
  }

  start(session: ClientHttp2Session): ClientHttp2Stream | undefined {
    if (this.listener === undefined) return undefined;
    const stream = session.request(this.headers);
    this.stream = stream;
    const reader = new FrameReader();
    stream.on('response', (headers) => {
      this.carrier.replies++;
      if (headers[':status'] !== 200 || !headers['content-type']?.startsWith('application/grpc')) {
        this.end({ kind: 'foreign', reason: `a web server answered with HTTP status ${headers[':status']}` });
      } else if (headers['grpc-status'] !== undefined) this.end(trailerFailure(headers));
    });
    stream.on('data', (chunk: Buffer) => {
      this.carrier.replies++;
      let messages: Buffer[] = [];
      try {
        messages = reader.read(chunk);
      } catch (cause) {
        this.end(garbled(cause));
      }
      for (const message of messages) this.listener?.message(message);
    });
    let outcome: CallFailure | undefined = CUT_OFF;
    stream.on('trailers', (trailers) => {
      outcome = trailerFailure(trailers);
      if (this.staysOpen) stream.end();
    });
    stream.on('error', ignore);
    stream.on('close', () => this.end(outcome));
    if (this.staysOpen) this.write(this.request);
    else stream.end(frame(this.request));
    return stream;
  }

  write(message: Uint8Array): void {
    if (this.stream?.writable) this.stream.write(frame(message));
  }

  /** Ends the call unless `answered` comes first. A connection that was silent all that time goes with it. */
  expectWithin(timeoutMs: number): void {
    this.timer = setTimeout(expire, timeoutMs, this, this.carrier, this.carrier.replies, timeoutMs);
  }

  answered(): void {
    clearTimeout(this.timer);
  }

  end(failure?: CallFailure): void {
    const listener = this.listener;
    if (listener === undefined) return;
    this.listener = undefined;
    this.answered();
    if (this.stream?.destroyed === false) this.stream.close(constants.NGHTTP2_CANCEL);
    listener.end(failure);
  }
}

const CUT_OFF: CallFailure = { kind: 'cut-off', reason: 'the connection was closed' };

// The stream's close follows, and reports it.
function ignore(): void {}

function expire(call: Call, carrier: Carrier, repliesBefore: number, timeoutMs: number): void {
  if (carrier.replies === repliesBefore) carrier.destroy();
  call.end({ kind: 'cut-off', reason: `no answer within ${timeoutMs / 1000}s` });
}

function trailerFailure(trailers: IncomingHttpHeaders): CallFailure | undefined {
  if (trailers['grpc-status'] === '0') return undefined;
  const reason = percentDecode(String(trailers['grpc-message'] ?? 'the call failed'));
  return { kind: 'grpc', status: Number(trailers['grpc-status']), reason };
}
