// The types with which a program joins a group and handles its messages.
import type { InstanceRole, Site } from '../../api/groups.js'
import type { PostOptions } from '../messaging/outbox.js'

/** A message that a group's handler is given. */
export interface GroupMessage<Body = unknown> {
  /**
   * The message's id, which is the same in every attempt. Use it to make a handler's outside effects safe to repeat.
   */
  id: number
  /** The topic under which the message was published. */
  topic: string
  /** The JSON value that was published, or a Uint8Array if bytes were. */
  body: Body
  /** The W3C trace context in which the message was sent, if there was one. */
  traceparent?: string
}

/** The options of a handler's `emit`. */
export interface EmitOptions {
  /** Drops the message if no group matches its topic. Without this, `publish` fails and `emit` parks the message. */
  optional?: boolean
}

/** The options of `client.publish`. */
export interface PublishOptions extends PostOptions, EmitOptions {}

/** What a group's handler is given for one attempt at a message. */
export interface HandlerContext<State = unknown, Body = unknown> {
  /** The message to handle. */
  message: GroupMessage<Body>
  /** A copy of the slot's state, as the previous message left it. With `prefetch`, that result may be uncommitted. */
  state: State
  /**
   * Publishes a message in the same step that commits this attempt's result. If the attempt does not commit, nothing is
   * published.
   */
  emit: (topic: string, body: unknown, options?: EmitOptions) => void
  /** The instance's role. Any role other than `primary` means a hot standby, whose result is discarded. */
  role: InstanceRole
  /** The number of the slot that the message belongs to. A group has one slot, with its own state, for each primary. */
  slot: number
  /** A number that is higher than the fence of every attempt that was claimed earlier. On a standby it is 0. */
  fence: number
  /** The number of this attempt at the message, from 1. */
  attempt: number
  /** Aborts once this attempt's result can no longer be committed. */
  signal: AbortSignal
}

/**
 * What `onPromote` is given when an instance becomes a primary: the slot that it takes over, that slot's state, and a
 * new fence.
 */
export interface Promotion<State = unknown> {
  state: State
  slot: number
  fence: number
  /** Aborts when the instance stops being the primary. */
  signal: AbortSignal
}

/** The options of `client.joinGroup`. */
export interface JoinOptions<State = unknown, Body = unknown> {
  /**
   * Handles one message, and returns the new state. If it returns nothing, `context.state` is committed, with any
   * changes made to it. If it throws, the message is tried again until its attempts are used up, and is then parked.
   */
  handle: (context: HandlerContext<State, Body>) => NoInfer<State | void | Promise<State | void>>
  /** The state of a slot that has not committed any yet. The first instance that gives a value decides. */
  initial?: State
  /** The site at which the instance runs. The default is PETREL_SITE, or else `main`. */
  site?: Site
  /**
   * The name under which the instance is shown. The default is PETREL_INSTANCE, or else the host's name and the process
   * id.
   */
  name?: string
  /**
   * This function runs before a new primary handles its first message. If it throws, the instance joins again as the
   * last standby.
   */
  onPromote?: (promotion: Promotion<State>) => unknown
  /**
   * This function is called with the errors of `handle` and `onPromote`, and with the reason if the instance ends by
   * itself. The default writes to the console.
   */
  onError?: (error: unknown) => void
  /**
   * By default, SIGTERM and SIGINT wait for the instance to finish its message and leave. Pass false to handle the
   * signals yourself.
   */
  leaveOnSigterm?: boolean
}

export const JOIN_OPTIONS = ['handle', 'initial', 'site', 'name', 'onPromote', 'onError', 'leaveOnSigterm']
