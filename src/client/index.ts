/// <reference lib="esnext.disposable" preserve="true" />
import { type Client, connectOn, type ConnectOptions } from './client.js'
import { systemPlatform } from './platform.js'

export type { Duration } from '../base/duration.js'
export { type ErrorCode, PetrelError } from '../wire/errors.js'
export type { Params, Protocol } from '../wire/protocol.js'
export type { SessionSummary, SessionView } from '../wire/views.js'
export type { Client, ConnectOptions, CreateSessionOptions } from './client.js'
export type { Grant } from './grant.js'
export type { AcquireOptions, Action, Holdable } from './holdable.js'
export type { Participant } from './participant.js'
export type { ClusterStatus } from './status.js'

/** Resolves once any node answers. The client then finds the leader, and follows it, by itself. */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  return connectOn(systemPlatform, options)
}
