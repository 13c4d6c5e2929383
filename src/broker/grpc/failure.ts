import { type ErrorCode, messageOf, RmqtxError } from '../../model/errors.js';
import type { SendFailure } from '../producer.js';
import { definitions } from './protocol.js';

const { Code } = definitions;

/** What a request is about, so that an error can name the place and the missing grant. */
export interface Purpose {
  /** Completes "cannot …", with the topic's name after it. */
  readonly action: string;
  readonly topic: string;
  /** Set for a consumer, who needs Sub where a producer needs Pub. */
  readonly group?: string;
}

/** How a request failed, before it is worded for the user. */
export type CallFailure =
  /** No connection could be made, so nothing was sent. */
  | { kind: 'unsent'; error: RmqtxError }
  | { kind: 'cut-off'; reason: string }
  /** The reply isn't RocketMQ's. */
  | { kind: 'foreign'; reason: string }
  | { kind: 'garbled'; reason: string }
  | { kind: 'grpc'; status: number; reason: string }
  | { kind: 'status'; code: definitions.Code; reason: string };

type Sent = Exclude<CallFailure, { kind: 'unsent' }>;

const GRPC = { cancelled: 1, deadline: 4, denied: 7, unimplemented: 12, unavailable: 14, anonymous: 16 };
const GRPC_CUT_OFF = [GRPC.cancelled, GRPC.deadline, GRPC.unavailable];
const PORT_HINT = "give the proxy's gRPC port, usually 8081";

// A proxy inside the broker reports the broker's load shedding as an internal error with this remark.
const SHED = /\[(REJECTREQUEST|OVERLOAD|TIMEOUT_CLEAN_QUEUE|PCBUSY_CLEAN_QUEUE|PC_SYNCHRONIZED)\]/;
// On a stream, and from a broker behind the proxy, a refusal has no code of its own.
const DENIED =
  /has no permission|check signature failed|username cannot be null|User:\S+ is (not found|disabled)/;

const READ_ONLY = /^no writable queue|sending message is forbidden/;

const JAVA_CLASSES = /^([\w.$]+Exception: )+/;

export function statusFailure(status: definitions.Status | undefined): CallFailure | undefined {
  if (status === undefined) return { kind: 'garbled', reason: 'the reply has no status' };
  const code = status.getCode();
  return code === Code.OK ? undefined : { kind: 'status', code, reason: status.getMessage() };
}

/**
 * A proxy gives one answer for a topic that is missing and for one whose broker it can't ask:
 * that the topic's type is UNSPECIFIED. A topic that it has found before is taken to exist.
 */
export function explainUntyped(failure: CallFailure, foundBefore: boolean): CallFailure {
  if (failure.kind !== 'status' || failure.code !== Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE) return failure;
  if (!failure.reason.includes('UNSPECIFIED')) return failure;
  if (!foundBefore) return { ...failure, code: Code.TOPIC_NOT_FOUND };
  return { kind: 'cut-off', reason: "it cannot read the topic's type from a broker" };
}

export function garbled(cause: unknown): CallFailure {
  return { kind: 'garbled', reason: messageOf(cause) };
}

function isDenied(failure: CallFailure): boolean {
  if (failure.kind === 'grpc') {
    return failure.status === GRPC.denied || failure.status === GRPC.anonymous || DENIED.test(failure.reason);
  }
  if (failure.kind !== 'status') return false;
  if (failure.code === Code.FORBIDDEN) return !READ_ONLY.test(failure.reason);
  return failure.code === Code.UNAUTHORIZED || DENIED.test(failure.reason);
}

function classify(failure: Sent, { topic, group }: Purpose): [ErrorCode, hint: string] {
  if (isDenied(failure)) {
    const grant = group === undefined ? `Pub on Topic:${topic}` : `Sub on Topic:${topic} and Group:${group}`;
    return ['PERMISSION_DENIED', `check --access-key and RMQTX_SECRET_KEY; the user needs ${grant}`];
  }
  const status = failure.kind === 'grpc' ? failure.status : 0;
  const code = failure.kind === 'status' ? failure.code : undefined;
  if (failure.kind === 'foreign' || status === GRPC.unimplemented) return ['BROKER_UNREACHABLE', PORT_HINT];
  if (failure.kind === 'garbled') return ['PROTOCOL_ERROR', PORT_HINT];
  if (failure.kind === 'cut-off' || GRPC_CUT_OFF.includes(status) || code === Code.PROXY_TIMEOUT) {
    return ['BROKER_UNREACHABLE', 'check that the proxy and its brokers are running and not overloaded'];
  }
  if (code === Code.TOPIC_NOT_FOUND) {
    return ['TOPIC_NOT_FOUND', `create it: rmqtx topic create ${topic} --namesrv host:port`];
  }
  if (code === Code.MESSAGE_BODY_TOO_LARGE || code === Code.MESSAGE_PROPERTIES_TOO_LARGE) {
    return ['BAD_INPUT', "send a smaller message, or raise the proxy's limit"];
  }
  if (code === Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE) return ['TOPIC_MISMATCH', mismatchHint(topic)];
  if (code === Code.CONSUMER_GROUP_NOT_FOUND || failure.reason.includes('group not found')) {
    return [
      'BAD_INPUT',
      `gRPC cannot create consumer group ${group}: use your console, or mqadmin updateSubGroup`,
    ];
  }
  return ['BROKER_ERROR', "see the proxy's log, proxy.log"];
}

export function mismatchHint(topic: string): string {
  return `use another topic, or convert it: rmqtx topic create ${topic} --convert --namesrv host:port`;
}

export function errorFor(failure: CallFailure, proxy: string, purpose: Purpose): RmqtxError {
  if (failure.kind === 'unsent') return failure.error;
  const [code, hint] = classify(failure, purpose);
  const { action, topic, group } = purpose;
  const subject = group === undefined ? `topic ${topic}` : `topic ${topic} as group ${group}`;
  const message = `cannot ${action} ${subject} through proxy ${proxy}: ${reasonOf(failure)}`;
  return new RmqtxError(code, message, { hint });
}

function reasonOf(failure: Sent): string {
  const reason = failure.reason.replace(JAVA_CLASSES, '').slice(0, 300);
  if (failure.kind === 'status' && failure.code === Code.TOPIC_NOT_FOUND) return 'the topic does not exist';
  if (failure.kind === 'status') return `${reason} (code ${failure.code})`;
  if (failure.kind !== 'grpc') return reason;
  if (failure.status === GRPC.unimplemented) return 'a gRPC server answered, but not as RocketMQ';
  return `${reason} (gRPC status ${failure.status})`;
}

/** Only a failure that proves that nothing was stored is better than `uncertain`. */
export function sendFailureKind(failure: CallFailure): SendFailure['kind'] {
  if (failure.kind === 'unsent' || isDenied(failure)) return 'refused';
  if (failure.kind !== 'status') return 'uncertain';
  if (failure.code === Code.TOO_MANY_REQUESTS || SHED.test(failure.reason)) return 'busy';
  const rejected = failure.code >= Code.BAD_REQUEST && failure.code < Code.INTERNAL_ERROR;
  return rejected && failure.code !== Code.REQUEST_TIMEOUT ? 'refused' : 'uncertain';
}
