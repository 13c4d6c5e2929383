import { RmqtxError } from '../../model/errors.js';
import { topicNotFound } from '../topics.js';
import { REPLY, REQUEST } from './codes.js';
import type { Frame } from './frame.js';
import type { Fields } from './request.js';
import type { Target } from './socket.js';
import { unreachable, wrongPort } from './unreachable.js';

interface Asked {
  readonly code: number;
  readonly fields: Fields;
}

/** The error for a reply whose code the request didn't expect. */
export function refusal(target: Target, asked: Asked, reply: Frame): RmqtxError {
  const remark = tidy(reply.remark);
  if (isDenial(reply)) return denial(target, asked, remark);
  if (reply.code === REPLY.noTopic) return topicNotFound(topicOf(asked), target.label);
  if (reply.code === REPLY.unsupported) {
    const isBroker = target.advertised !== undefined;
    if (!isBroker && asked.code === REQUEST.clusterInfo) {
      return unreachable(
        target,
        "answers like a broker or proxy, not a name server; transactions can't go through a proxy's remoting port (8080)",
        "give --namesrv a name server, usually on port 9876, or --endpoints the proxy's gRPC port, usually 8081",
      );
    }
    const actual = isBroker ? 'a name server or proxy, not a broker' : 'a broker or proxy, not a name server';
    return wrongPort(target, `does not know request ${asked.code}: it answers like ${actual}`);
  }
  const message = `${target.label} answered request ${asked.code} with code ${reply.code}`;
  return new RmqtxError(
    reply.code === REPLY.illegalMessage ? 'BAD_INPUT' : 'BROKER_ERROR',
    remark === '' ? message : `${message}: ${remark}`,
    { hint: reply.code === REPLY.busy ? 'it is overloaded; try again' : "see the server's log" },
  );
}

/** ACL 1.0 refuses with a general error that names its exception. */
export function isDenial({ code, remark }: Frame): boolean {
  return code === REPLY.noPermission || (code === REPLY.systemError && remark.includes('AclException'));
}

/** Drops Java's class names and stack frames, and links to the FAQ. */
function tidy(remark: string): string {
  return remark
    .slice(0, 400)
    .replace(/^[\w.]+Exception: /, '')
    .replace(/(, org\.apache\.|\s*See https?:|\s*For more information).*/s, '');
}

function topicOf({ fields }: Asked): string {
  return String(fields.topic ?? fields.b);
}

function denial(target: Target, asked: Asked, remark: string): RmqtxError {
  const deny = (what: string, hint: string): RmqtxError =>
    new RmqtxError('PERMISSION_DENIED', `${target.label} ${what}: ${remark}`, { hint });
  if (/username cannot be null|No accessKey is configured/i.test(remark)) {
    return deny('requires credentials', 'give --access-key, and set RMQTX_SECRET_KEY');
  }
  if (/signature|User:.* is (not found|disabled)|No acl config/i.test(remark)) {
    return deny('refused the credentials', 'check --access-key and RMQTX_SECRET_KEY');
  }
  if (remark.includes('forbidden')) {
    return deny(
      'is configured to refuse this',
      "check the topic's permissions, and the broker's brokerPermission and rejectTransactionMessage",
    );
  }
  const grant = grantFor(asked);
  return deny(`wants ${grant}`, `give this access key ${grant}`);
}

function grantFor(asked: Asked): string {
  const topic = `Topic:${topicOf(asked)}`;
  const group = `Group:${asked.fields.consumerGroup ?? asked.fields.group ?? asked.fields.groupName}`;
  switch (asked.code) {
    case REQUEST.send:
    case REQUEST.end:
      return `Pub on ${topic}`;
    case REQUEST.pull:
    case REQUEST.commitGroupOffset:
      return `Sub on ${topic} and on ${group}`;
    case REQUEST.groupOffset:
      return `Get on ${topic} and on ${group}`;
    case REQUEST.queryByKey:
      return `Sub on ${topic}`;
    case REQUEST.putTopic:
      return `Create on ${topic} (an admin account under ACL 1.0)`;
    case REQUEST.deleteTopic:
      return `Delete on ${topic} (an admin account under ACL 1.0)`;
    case REQUEST.resumeHalf:
      return `Update on ${topic}`;
    case REQUEST.allGroups:
      return 'List on Group:*';
    case REQUEST.allTopicConfigs:
      return 'List on Topic:*';
    case REQUEST.deleteGroup:
      return `Delete on ${group} (an admin account under ACL 1.0)`;
    case REQUEST.groupConfig:
      return `Get on ${group}`;
    case REQUEST.putGroup:
      return `Create on ${group} (an admin account under ACL 1.0)`;
    default:
      return asked.fields.topic === undefined ? 'Get on the cluster' : `Get on ${topic}`;
  }
}
