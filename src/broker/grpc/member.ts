import { REQUEST_TIMEOUT_MS } from '../options.js';
import type { Call } from './call.js';
import type { Client } from './client.js';
import type { Connection } from './connection.js';
import { encodeEndpoint } from './endpoint.js';
import { type CallFailure, type Purpose, statusFailure } from './failure.js';
import { newClientId } from './headers.js';
import { createDuration, definitions, METHODS, service, userAgent } from './protocol.js';

/** Those that have yet to leave, so that closing the cluster can make them. */
export type Members = Set<Member>;

export interface Role {
  readonly purpose: Purpose;
  /** With the client type, and what is published or subscribed to. */
  readonly settings: definitions.Settings;
  readonly onCheck?: (check: service.RecoverOrphanedTransactionCommand, connection: Connection) => void;
}

const ENDED: CallFailure = { kind: 'cut-off', reason: 'the stream was closed' };

/** One client in one group at the proxy: its settings, its telemetry stream and its heartbeat. */
export class Member {
  /** Kept across connections, so that a new stream replaces a dead one in the proxy's rotation of checks. */
  readonly clientId = newClientId();
  private readonly members: Members;
  private readonly group: definitions.Resource | undefined;
  private stream: { connection: Connection; call: Call } | undefined;
  private onSettings: ((failure?: CallFailure) => void) | undefined;
  private renewing: Promise<void> | undefined;
  private leaving: Promise<void> | undefined;

  constructor(
    private readonly client: Client,
    members: Members,
    private readonly role: Role,
  ) {
    this.members = members.add(this);
    this.group = role.settings.getSubscription()?.getGroup();
    role.settings
      .setAccessPoint(encodeEndpoint(client.endpoint))
      .setRequestTimeout(createDuration(REQUEST_TIMEOUT_MS))
      .setUserAgent(userAgent.toProtobuf());
  }

  /** Joins, or stays joined. */
  renew(): Promise<void> {
    this.renewing ??= this.heartbeat().finally(() => {
      this.renewing = undefined;
    });
    return this.renewing;
  }

  /** Never fails: a proxy that isn't told drops the member after two minutes. */
  leave(): Promise<void> {
    this.leaving ??= this.unregister();
    return this.leaving;
  }

  // A heartbeat alone would keep a member that has lost its stream, and with it every check.
  private async heartbeat(): Promise<void> {
    const { purpose, settings } = this.role;
    const failure = await new Promise<CallFailure | undefined>((resolve) => this.sendSettings(resolve));
    if (failure !== undefined) throw this.client.error(failure, purpose);
    const request = new service.HeartbeatRequest()
      .setClientType(settings.getClientType() ?? definitions.ClientType.PRODUCER)
      .setGroup(this.group);
    await this.client.ask(METHODS.heartbeat, request, purpose, { clientId: this.clientId });
  }

  private sendSettings(done: (failure?: CallFailure) => void): void {
    const command = new service.TelemetryCommand().setSettings(this.role.settings);
    if (this.stream?.connection.alive === false) this.stream.call.end();
    this.onSettings = done;
    if (this.leaving !== undefined) done(ENDED);
    else if (this.stream === undefined) this.open(command);
    else {
      this.stream.call.expectWithin(REQUEST_TIMEOUT_MS);
      this.stream.call.write(command.serializeBinary());
    }
  }

  private open(first: service.TelemetryCommand): void {
    const connection = this.client.connection();
    const onCommand = (command: service.TelemetryCommand): void => {
      const check = command.getRecoverOrphanedTransactionCommand();
      const refusal = command.hasStatus() ? statusFailure(command.getStatus()) : undefined;
      if (check !== undefined && connection !== undefined) this.role.onCheck?.(check, connection);
      else if (refusal !== undefined || command.hasReconnectEndpointsCommand()) call?.end(refusal);
      else if (command.hasSettings()) {
        call?.answered();
        this.onSettings?.();
      }
    };
    const options = { connection, clientId: this.clientId, timeoutMs: 'never' } as const;
    const call = this.client.stream(METHODS.telemetry, first, options, onCommand, (failure) => {
      this.stream = undefined;
      this.onSettings?.(failure ?? ENDED);
    });
    this.stream = connection && call && { connection, call };
  }

  private async unregister(): Promise<void> {
    const stream = this.stream;
    if (stream?.connection.alive) {
      const request = new service.NotifyClientTerminationRequest().setGroup(this.group);
      const options = { connection: stream.connection, clientId: this.clientId };
      await new Promise((resolve) => this.client.unary(METHODS.leave, request, options, resolve));
    }
    stream?.call.end();
    this.members.delete(this);
  }
}
