// Gets a command into the log and waits for its answer. A command can be lost on its way to the leader, or with a
// change of leader, so copies of it are sent until an answer arrives. The machine applies a call only once, however
// many copies it sees.
import { randomInt, randomUUID } from 'node:crypto'
import type { Call, CallEvent } from '../../api/calls.js'
import type { Command, Sender } from '../../api/commands.js'
import { leaseLost, outcomeUnknown, PetrelError, revoked } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { ClientEvent } from '../../machine/machine.js'
import type { NodeReplica } from '../../service/state-machine.js'
import { HttpError } from './errors.js'
import type { EventListeners } from './event-listeners.js'

/** How long a request keeps trying to reach a majority before it is answered with 503. */
export const QUORUM_TIMEOUT_MS = 10_000
const RESEND_MS = { first: 400, max: 2000 }
const MAX_TAG = 2 ** 48 - 1

export type Answered = Extract<CallEvent, { type: 'answered' }>

interface PendingCommand {
  client: string
  tag: string
  /** Builds the command. This is called once, for the first copy, and later copies are identical. */
  compose(): Command
  /** The source and size under which the command waits in the admission queue. A renewal bypasses that queue. */
  admission?: { source: string; bytes: number }
  answeredBy: ClientEvent['event']['type'][]
  until: number
}

interface SubmitResult {
  event: ClientEvent['event']
  /** How many copies of the command were sent. */
  copies: number
  /** True if a snapshot replaced entries meanwhile, so that this node may have missed an earlier copy's answer. */
  skipped: boolean
}

/** Submits the commands of one HTTP request. */
export class CommandSubmitter {
  constructor(
    private readonly replica: NodeReplica,
    private readonly eventListeners: EventListeners,
    private readonly signal: AbortSignal,
  ) {}

  async renew(client: string, lease: number): Promise<void> {
    const tag = randomInt(MAX_TAG)
    const { event } = await this.deliver({
      client,
      tag: String(tag),
      compose: () => ({ type: 'renew', client, lease, tag, ack: 0 }),
      answeredBy: ['renewed', 'ended'],
      until: performance.now() + QUORUM_TIMEOUT_MS,
    })
    if (event.type === 'ended') throw leaseLost()
  }

  async call(call: Omit<Call, 'type' | 'tag' | 'before'> & Sender): Promise<Answered> {
    const until = performance.now() + QUORUM_TIMEOUT_MS
    const admission = { source: `${call.address} ${call.token}`, bytes: JSON.stringify(call).length }
    for (;;) {
      const tag = randomUUID()
      const { event, copies, skipped } = await this.deliver({
        client: call.client,
        tag,
        compose: () => ({ type: 'call', tag, before: this.replica.raft.logTime() + LIMITS.callLifeMs, ...call }),
        admission,
        answeredBy: ['answered', 'declined'],
        until,
      })
      if (event.type !== 'declined') return event as Answered
      switch (event.why) {
        case 'late':
          // A call is late if log time has passed its `before`, as when this node has restarted in an idle cluster and
          // knows only an old log time. A call is also late if another with its id was refused after this one was
          // composed. In both cases no copy can take effect any more, so the call is composed again, unless a snapshot
          // may have hidden this sequence:
          //
          // 1. An earlier copy is applied, in an entry that this node never sees.
          // 2. The receipt of that copy expires.
          // 3. A later copy is declined as late. Composing the call again would now apply it twice.
          if (!skipped) continue
          throw outcomeUnknown('this node fell behind')
        case 'full':
        case 'no-memory': {
          const { settings, memory } = this.replica.machine
          const problem =
            event.why === 'full'
              ? `the cluster has its ${settings.limits.receipts} receipts in use`
              : memory.limitError().message
          // This copy left no receipt, so another copy that is on its way could still take effect.
          throw copies > 1 ? outcomeUnknown(problem) : new PetrelError('LIMIT', problem)
        }
        case 'key-reused':
          throw new HttpError(409, 'INVALID', 'the Idempotency-Key has been used for a different call')
        case 'token-revoked':
          throw revoked()
        case 'lease-lost':
          throw leaseLost()
      }
    }
  }

  private deliver(pending: PendingCommand): Promise<SubmitResult> {
    const { replica, signal } = this
    const { machine } = replica
    const { client, tag, admission, answeredBy, until } = pending
    signal.throwIfAborted()
    return new Promise((resolve, reject) => {
      let command: Command | undefined
      let [copies, isQueued, over] = [0, false, false]
      let resend: NodeJS.Timeout | undefined

      const submit = (): void => {
        isQueued = false
        // Without a leader the command would only be dropped. Holding it back lets the request report that it was
        // certainly not applied. The listener below sends it once there is a leader.
        if (over || replica.raft.leader === null) return
        replica.submit((command ??= pending.compose()))
        resend = setTimeout(send, Math.min(RESEND_MS.first * 2 ** copies++, RESEND_MS.max))
      }
      const send = (): void => {
        if (isQueued || over) return
        clearTimeout(resend)
        if (!admission) return submit()
        isQueued = true
        if (replica.admissionQueue.offer(admission.source, admission.bytes, submit)) return
        isQueued = false
        if (copies > 0) resend = setTimeout(send, RESEND_MS.max)
        else fail(new PetrelError('LIMIT', 'this node has too many calls in line'))
      }
      const finish = (): void => {
        over = true
        clearTimeout(resend)
        clearTimeout(deadline)
        stopListening()
        signal.removeEventListener('abort', onAbort)
      }
      const fail = (error: Error): void => {
        finish()
        reject(error)
      }
      const onAbort = (): void => {
        const reason = signal.reason as Error
        fail(copies > 0 && replica.machine !== machine ? outcomeUnknown(reason.message) : reason)
      }
      const giveUp = (): void => {
        const problem = 'no majority of the cluster answered in time'
        fail(
          copies > 0 ? outcomeUnknown(problem) : new PetrelError('UNAVAILABLE', `${problem}; the call was not applied`),
        )
      }

      const deadline = setTimeout(giveUp, until - performance.now())
      const stopListening = this.eventListeners.add(client, tag, (event) => {
        if (!event) return send()
        if (!answeredBy.includes(event.type)) return
        finish()
        resolve({ event, copies, skipped: replica.machine !== machine })
      })
      signal.addEventListener('abort', onAbort)
      send()
    })
  }
}
