import type { InstanceRole, Site } from '../../api/groups.js'
import type { PostOptions } from '../messaging/outbox.js'

export interface GroupMessage<Body = unknown> {
  id: number
  topic: string
  /** What was published as JSON, or a Uint8Array. */
  body: Body
}

export interface EmitOptions {
  /** Drops the message if no group matches its topic. Without this, `publish` fails and `emit` parks the message. */
  optional?: boolean
}

export interface PublishOptions extends PostOptions, EmitOptions {}

export interface HandlerContext<State = unknown, Body = unknown> {
  message: GroupMessage<Body>
  /** The slot's, as the last commit before this message left it. It is a copy. */
  state: State
  /** Publishes in the step that commits this result, or not at all. */
  emit: (topic: string, body: unknown, options?: EmitOptions) => void
  /** Anything but `primary` is a hot standby's, whose result is discarded. */
  role: InstanceRole
  slot: number
  /** Above that of every earlier attempt at any message. A standby's is 0. */
  fence: number
  /** From 1. */
  attempt: number
  /** Aborts once the result can no longer commit. */
  signal: AbortSignal
}

export interface Promotion<State = unknown> {
  state: State
  slot: number
  fence: number
  /** Aborts when the instance stops being the primary. */
  signal: AbortSignal
}

export interface JoinOptions<State = unknown, Body = unknown> {
  /** Returns the new state, or nothing for `state` as it has left it. If it throws, the message is tried again. */
  handle: (context: HandlerContext<State, Body>) => NoInfer<State | void | Promise<State | void>>
  /** The state of a slot that has committed none. The first instance that gives one decides. */
  initial?: State
  /** The default is PETREL_SITE, or else `main`. */
  site?: Site
  /** For people. The default is PETREL_INSTANCE, or else the host's name and the process id. */
  name?: string
  /** Runs before a new primary's first message. If it throws, the instance goes to the back of the standbys. */
  onPromote?: (promotion: Promotion<State>) => unknown
  /** Hears what a handler or `onPromote` has thrown, and why the instance has ended. The default writes to the console. */
  onError?: (error: unknown) => void
  /** False leaves SIGTERM and SIGINT to the program. */
  leaveOnSigterm?: boolean
}

export const JOIN_OPTIONS = ['handle', 'initial', 'site', 'name', 'onPromote', 'onError', 'leaveOnSigterm']
