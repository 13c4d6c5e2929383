// The client's own Producer and SimpleConsumer stall, miss dead connections and log to the home folder.
// Its generated messages and its signing are sound, and loading only those starts nothing.
import agent from 'rocketmq-client-nodejs/dist/client/UserAgent.js';
import util from 'rocketmq-client-nodejs/dist/util/index.js';
import definitions from 'rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb.js';
import service from 'rocketmq-client-nodejs/proto/apache/rocketmq/v2/service_pb.js';

export { definitions, service };
export const { createDuration, getRequestDateTime, sign } = util;
export const userAgent = agent.UserAgent.INSTANCE;

export interface Request {
  serializeBinary(): Uint8Array;
}

export interface Reply {
  getStatus(): definitions.Status | undefined;
}

export interface Method<Answer extends Reply> {
  readonly path: string;
  decode(bytes: Uint8Array): Answer;
}

function method<Answer extends Reply>(
  name: string,
  type: { deserializeBinary(bytes: Uint8Array): Answer },
): Method<Answer> {
  return { path: `/apache.rocketmq.v2.MessagingService/${name}`, decode: type.deserializeBinary };
}

export const METHODS = {
  route: method('QueryRoute', service.QueryRouteResponse),
  send: method('SendMessage', service.SendMessageResponse),
  end: method('EndTransaction', service.EndTransactionResponse),
  telemetry: method('Telemetry', service.TelemetryCommand),
  heartbeat: method('Heartbeat', service.HeartbeatResponse),
  leave: method('NotifyClientTermination', service.NotifyClientTerminationResponse),
  receive: method('ReceiveMessage', service.ReceiveMessageResponse),
  acknowledge: method('AckMessage', service.AckMessageResponse),
  deadLetter: method('ForwardMessageToDeadLetterQueue', service.ForwardMessageToDeadLetterQueueResponse),
};
