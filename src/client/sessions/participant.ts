import { PetrelError, quote } from '../../api/errors.js'
import { checkNewNames } from '../../api/new-names.js'
import type { SessionEvent } from '../../api/pictures.js'
import { brand } from '../../base/brand.js'
import { checkName } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import { Lifetime } from '../lease/lifetime.js'
import type { Messages } from '../messaging/channel-receiver.js'
import { ParticipantChannels, type ReceiveOptions, type SendOptions } from '../messaging/channels.js'
import { Holdable } from './holdable.js'
import type { Watch } from './watches.js'

type DetailsOf<Type> = Omit<Extract<SessionEvent, { type: Type }>, 'type' | 'action'>

/** The arguments of each event's listeners. */
export interface ParticipantEvents<Action extends string = string> {
  /**
   * The session's tokens now allow an action of this participant's role to start. Another waiter may still be ahead.
   */
  enabled: [action: Action]
  /** The session's tokens no longer allow an action of this participant's role to start. */
  disabled: [action: Action]
  /** Anyone's action has started, including this participant's own. */
  started: [action: Action, details: DetailsOf<'started'>]
  /** Anyone's action has ended. The outcome is `unknown` if this client was reconnecting at the time. */
  finished: [action: Action, details: DetailsOf<'finished'>]
  /** A participant has enrolled in the session. */
  joined: [name: string, details: { role: string | null }]
  /** A participant's enrolment has ended. */
  left: [name: string, details: { role: string | null }]
  /** This enrolment has ended for a reason other than `leave` or the client's `close`. */
  lost: [error: PetrelError]
}

type EventName = keyof ParticipantEvents
type Listener<Args extends unknown[]> = (...args: Args) => unknown

const EVENTS: EventName[] = ['enabled', 'disabled', 'started', 'finished', 'joined', 'left', 'lost']

/**
 * A name and a role in a session, which `client.enroll` returns. The enrolment lasts until `leave`, until the client's
 * lease ends, or until the session is closed.
 */
export class Participant<Action extends string = string, Channel extends string = string> {
  readonly #context: ClientContext
  readonly #lease: Lease
  /** The sequence number of the `enroll` operation, which tells this enrolment from others of the same name. */
  readonly #enroll: number
  readonly #watch: Watch
  readonly #channels: ParticipantChannels
  readonly #listeners = new Map<EventName, Set<Listener<never>>>(EVENTS.map((event) => [event, new Set()]))
  /** The lifetime that the participant's waits and grants depend on. */
  #requests = new Lifetime()
  readonly #cleanUps: (() => unknown)[]
  readonly #controller = new AbortController()
  #leaving: Promise<void> | undefined

  private constructor(
    readonly session: string,
    readonly name: string,
    readonly role: string | undefined,
    context: ClientContext,
    lease: Lease,
  ) {
    this.#context = context
    this.#lease = lease
    this.#enroll = lease.nextSeq
    // The watch starts before the enrolment is sent. The node then sends the session's state before its reply, so
    // `enabled` is right from the start.
    const { watch, stop } = context.watches.add(session, (event) => this.#onEvent(event))
    this.#watch = watch
    this.#channels = new ParticipantChannels(context, lease, session, this.#enroll, watch)
    this.#cleanUps = [stop, lease.watchRecall(this.#enroll, (reason) => this.#onRecalled(reason))]
    this.#cleanUps.push(lease.lifetime.watch((reason) => this.#end(reason)))
  }

  /** @internal */
  static enroll<Action extends string, Channel extends string>(
    context: ClientContext,
    session: string,
    name: string,
    role?: string,
  ): Promise<Participant<Action, Channel>> {
    const operation = { type: 'enroll', session, name, role } as const
    const enroll = () =>
      context.withLease(async (lease, beganAt) => {
        const participant = new Participant<Action, Channel>(session, name, role, context, lease)
        // An unanswered enrolment is retracted. If it took effect after its caller was told of a failure, the name
        // would stay taken.
        const inDoubt = (): void => participant.#retract()
        try {
          await lease.call(operation, { beganAt, inDoubt })
          return participant
        } catch (error) {
          participant.#end(error as PetrelError)
          throw error
        }
      })
    return checkNewNames(operation, (query) => context.query(query))?.then(enroll) ?? enroll()
  }

  /** Aborts when the enrolment ends, for any reason. After a lost lease, enrol again. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  /** The names of all the session's actions, including those that this participant's role may not ask for. */
  get actions(): Action[] {
    return [...this.#watch.actions] as Action[]
  }

  /** Returns an action of the session, to acquire, run or fire as this participant. */
  action(name: Action): Holdable {
    const participant = { name: this.name, enroll: this.#enroll }
    const target = () => ({ session: this.session, action: checkName(name, 'action'), participant })
    const enrolment = () => {
      const lease = this.#lease
      lease.isAlive()
      const refusal = this.#requests.reason ?? lease.closing
      if (refusal) throw refusal
      return { lease, lifetime: this.#requests }
    }
    return new Holdable(this.#context, () => [{ target, enrolment }])
  }

  /**
   * Sends a JSON value or bytes on a channel, and resolves with the message's id. Messages keep the order of the calls.
   * On a reliable channel the call waits while the window is full, and the message is on a majority's disks when it
   * resolves.
   */
  send(channel: Channel, body: unknown, options: SendOptions = {}): Promise<{ id: number }> {
    return this.#channels.send(channel, body, options)
  }

  /**
   * Returns the messages of a channel, for a `for await` loop. Reliable messages are kept for the participant from its
   * enrolment on, and a later call continues where the previous loop stopped.
   */
  receive<Body = unknown>(channel: Channel, options: ReceiveOptions = {}): Messages<Body> {
    return this.#channels.receive(channel, options) as Messages<Body>
  }

  /**
   * Returns the actions of this participant's role that could start when the client last heard. A waiter may still be
   * ahead.
   */
  enabled(): Action[] {
    const all = this.signal.aborted ? [] : [...this.#watch.enabled.values()]
    return all
      .filter(({ roles }) => this.#mayAsk(roles))
      .map(({ action }) => action as Action)
      .sort()
  }

  /** Adds a listener for one of the `ParticipantEvents`. */
  on<E extends EventName>(event: E, listener: Listener<ParticipantEvents<Action>[E]>): this {
    if (typeof listener !== 'function') throw new PetrelError('INVALID', 'on takes an event and a function')
    this.#listenersOf(event).add(listener)
    return this
  }

  /** Removes a listener that was added with `on` or `once`. */
  off<E extends EventName>(event: E, listener: Listener<ParticipantEvents<Action>[E]>): this {
    const listeners = this.#listenersOf(event)
    for (const known of listeners)
      if (known === listener || ('once' in known && known.once === listener)) listeners.delete(known)
    return this
  }

  /** Adds a listener that is removed after its first call. */
  once<E extends EventName>(event: E, listener: Listener<ParticipantEvents<Action>[E]>): this {
    const single = (...args: ParticipantEvents<Action>[E]): unknown => {
      this.off(event, single)
      return listener(...args)
    }
    return this.on(event, Object.assign(single, { once: listener }))
  }

  /**
   * Ends the enrolment, withdraws the participant's waits and aborts its grants. If the role's `leave` rule refuses,
   * the call rejects and the participant keeps them.
   */
  leave(): Promise<void> {
    return (this.#leaving ??= this.#depart()
      .catch((error: unknown) => {
        // The error is ignored if an earlier attempt, or the end of the lease, has already ended the enrolment.
        if (!this.signal.aborted) throw error
      })
      .finally(() => (this.#leaving = undefined)))
  }

  async #depart(): Promise<void> {
    const lease = this.#lease
    if (!lease.isAlive() || this.#requests.reason || this.signal.aborted) return
    const operation = { type: 'leave', session: this.session, name: this.name, enroll: this.#enroll } as const
    const reason = new PetrelError('CLOSED', `${quote(this.name)} has left ${quote(this.session)}`)
    if (this.#requests.watched) await lease.call({ ...operation, dryRun: true }).catch(changedNothing)
    // A grant's signal must abort before its tokens can move, but a refused leave should cost no grant. So:
    // 1. The dry run above asks whether the role's `leave` rule allows the leave.
    // 2. The client withdraws its waits, submits the real leave, and aborts the signals before that is sent.
    // 3. The cluster checks the rule again. If the rule has turned false meanwhile, the participant stays enrolled,
    //    without the requests that it has given up.
    const requests = this.#requests
    this.#requests = new Lifetime()
    for (const wait of requests.waits) wait.withdrawNow(reason)
    const left = lease.call(operation, { late: (reply) => reply.status === 'ok' && this.#end(reason) })
    requests.end(reason)
    await left
    this.#end(reason)
  }

  #listenersOf(event: EventName): Set<Listener<never>> {
    const listeners = this.#listeners.get(event)
    if (listeners) return listeners
    throw new PetrelError('INVALID', `unknown event ${quote(String(event))}; the events are ${EVENTS.join(', ')}`)
  }

  #mayAsk(roles: string[] | null): boolean {
    return roles === null || roles.includes(this.role ?? '')
  }

  #onEvent(event: SessionEvent): void {
    switch (event.type) {
      case 'enabled':
      case 'disabled':
        return this.#mayAsk(event.roles) ? this.#emit(event.type, event.action) : undefined
      case 'started':
      case 'finished': {
        const { type, action, ...details } = event
        return this.#emit(type, action, details)
      }
      case 'joined':
      case 'left':
        return this.#emit(event.type, event.name, { role: event.role })
      case 'delayed':
      case 'closed':
        return
    }
  }

  /** Listeners run in microtasks, so that a listener that throws cannot make the client miss the rest of a frame. */
  #emit(event: EventName, ...args: unknown[]): void {
    const listeners = this.#listenersOf(event)
    for (const listener of listeners) queueMicrotask(() => listeners.has(listener) && listener(...(args as never)))
  }

  #retract(): void {
    this.#lease.post({ type: 'retract', session: this.session, name: this.name, enroll: this.#enroll })
  }

  /**
   * The cluster has revoked the enrolment. The participant's grants are recalled separately, and each goes back only
   * when its own work has stopped, so from here on they depend on the lease alone.
   */
  #onRecalled(reason: PetrelError): void {
    const requests = this.#requests
    if (requests.watched) this.#lease.lifetime.watch((cause) => requests.end(cause))
    this.#requests = new Lifetime()
    this.#retract()
    this.#end(reason)
  }

  #end(reason: PetrelError): void {
    if (this.signal.aborted) return
    for (const cleanUp of this.#cleanUps) cleanUp()
    this.#requests.end(reason)
    this.#channels.close(reason)
    this.#controller.abort(reason)
    if (reason.code !== 'CLOSED') this.#emit('lost', reason)
  }
}

brand(Participant, 'Participant')

/** A dry run has no effect, so an unanswered one is reported as `UNAVAILABLE` instead of `OUTCOME_UNKNOWN`. */
function changedNothing(error: unknown): never {
  if (!(error instanceof PetrelError) || error.code !== 'OUTCOME_UNKNOWN') throw error
  throw new PetrelError('UNAVAILABLE', 'the cluster did not answer, so the participant has not left')
}
