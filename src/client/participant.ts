import { PetrelError, quote } from '../wire/errors.js'
import { checkName } from './arguments.js'
import { Action } from './holdable.js'
import type { Lease } from './lease.js'
import { Lifetime } from './lifetime.js'

/** A name and a role in a session. The enrolment lasts until `leave`, or until the client's lease ends. */
export class Participant {
  readonly #lease: Lease
  readonly #enroll: number
  /** What its waits and grants depend on. */
  #requests = new Lifetime()
  readonly #stopWatchingLease: (() => void) | undefined
  readonly #controller = new AbortController()
  #leaving: Promise<void> | undefined

  /** @internal */
  constructor(
    readonly session: string,
    readonly name: string,
    readonly role: string | undefined,
    lease: Lease,
    enroll: number,
  ) {
    this.#lease = lease
    this.#enroll = enroll
    this.#stopWatchingLease = lease.lifetime.watch((reason) => this.#end(reason))
  }

  /** Aborts when the enrolment ends. After a lost lease, enrol again. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  action(name: string): Action {
    const participant = { name: this.name, enroll: this.#enroll }
    const target = () => ({ session: this.session, action: checkName(name, 'action'), participant })
    return new Action(target, (work) => {
      const lease = this.#lease
      lease.isAlive()
      const refusal = this.#requests.reason ?? lease.closing
      if (refusal) throw refusal
      return work({ lease, owner: this.#requests, beganAt: lease.clock.now() })
    })
  }

  /** Withdraws its requests and aborts its grants. If the role's `leave` rule refuses, they are kept. */
  leave(): Promise<void> {
    return (this.#leaving ??= this.#depart()
      .catch((error: unknown) => {
        // An earlier try, or the end of the lease, got there first.
        if (!this.signal.aborted) throw error
      })
      .finally(() => (this.#leaving = undefined)))
  }

  async #depart(): Promise<void> {
    const lease = this.#lease
    if (!lease.isAlive() || this.#requests.reason) return
    const operation = { type: 'leave', session: this.session, name: this.name, enroll: this.#enroll } as const
    const reason = new PetrelError('CLOSED', `${quote(this.name)} has left ${quote(this.session)}`)
    if (this.#requests.watched) await lease.call({ ...operation, dryRun: true }).catch(changedNothing)
    // Signals must abort before the tokens can move. The rule is asked again as the leave is applied, and if it has
    // turned false by then, the participant stays without the requests that it has given up.
    const requests = this.#requests
    this.#requests = new Lifetime()
    for (const wait of requests.waits) wait.withdrawNow(reason)
    const left = lease.call(operation, { late: (reply) => reply.status === 'ok' && this.#end(reason) })
    requests.end(reason)
    await left
    this.#end(reason)
  }

  #end(reason: PetrelError): void {
    this.#stopWatchingLease?.()
    this.#requests.end(reason)
    this.#controller.abort(reason)
  }
}

function changedNothing(error: unknown): never {
  if (!(error instanceof PetrelError) || error.code !== 'OUTCOME_UNKNOWN') throw error
  throw new PetrelError('UNAVAILABLE', 'the cluster did not answer, so the participant has not left')
}
