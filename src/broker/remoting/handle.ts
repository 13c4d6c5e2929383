import type { Decision } from '../../model/script.js';
import type { Deadline } from '../../util/clock.js';
import type { Credentials } from '../options.js';
import type { EndResult, Handle } from '../producer.js';
import { REPLY, REQUEST } from './codes.js';
import type { Connection } from './connection.js';
import { NO_BODY } from './frame.js';
import { refusal } from './refusal.js';
import { RequestTemplate } from './request.js';

export type EndTemplates = Readonly<Record<Decision, RequestTemplate>>;

interface EndFields {
  /** The real topic: ACL 2.0 refuses the half topic that a check names. */
  readonly topic: string;
  readonly producerGroup: string;
  readonly bname: string;
  readonly fromTransactionCheck?: true;
}

export function endTemplates(fields: EndFields, credentials: Credentials | undefined): EndTemplates {
  // The broker only logs msgId, but logs an exception when it is missing.
  const varying = ['tranStateTableOffset', 'commitLogOffset', 'msgId'];
  return {
    commit: new RequestTemplate(REQUEST.end, { ...fields, commitOrRollback: 8 }, varying, credentials),
    rollback: new RequestTemplate(REQUEST.end, { ...fields, commitOrRollback: 12 }, varying, credentials),
  };
}

const ACKNOWLEDGED: EndResult = { kind: 'acknowledged' };

export class RemotingHandle implements Handle {
  private readonly values: readonly string[];

  constructor(
    private readonly connection: Connection,
    private readonly templates: EndTemplates,
    halfOffset: number,
    commitLogOffset: number,
    messageId: string,
  ) {
    this.values = [String(halfOffset), String(commitLogOffset), messageId || '-'];
  }

  get alive(): boolean {
    return this.connection.alive;
  }

  end(decision: Decision, done: (result: EndResult) => void, sendBy?: Deadline): void {
    const template = this.templates[decision];
    this.connection.send(template, this.values, NO_BODY, {
      sendBy,
      onReply: (reply) => {
        if (reply.code === REPLY.ok) done(ACKNOWLEDGED);
        else done({ kind: 'failed', error: refusal(this.connection.target, template, reply) });
      },
      onFailure: (error, sent) => done({ kind: 'failed', error, unsent: !sent }),
    });
  }
}
