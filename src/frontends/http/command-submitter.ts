// Gets a command into the log and waits for its answer, through any change of leader.
import { randomInt, randomUUID } from 'node:crypto'
import type { Call, CallEvent } from '../../api/calls.js'
import type { Command, Sender } from '../../api/commands.js'
import { leaseLost, outcomeUnknown, PetrelError, revoked } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { ClientEvent } from '../../machine/machine.js'
import type { NodeReplica } from '../../service/state-machine.js'
import { HttpError } from './errors.js'
import type { InflightRequests } from './inflight-requests.js'

/** How long a call goes on trying without a majority. */
export const QUORUM_TIMEOUT_MS = 10_000
const RESEND_MS = { first: 400, max: 2000 }
const MAX_TAG = 2 ** 48 - 1

export type Answered = Extract<CallEvent, { type: 'answered' }>

interface PendingCommand {
  client: string
  tag: string
  /** Called for the first copy, and the others repeat it. */
  compose(): Command
  /** Its turn in the intake. A renewal does not wait there. */
  admission?: { source: string; bytes: number }
  answeredBy: ClientEvent['event']['type'][]
  until: number
}

interface SubmitResult {
  event: ClientEvent['event']
  copies: number
  /** A snapshot skipped entries meanwhile, so an earlier copy may have been answered unheard. */
  skipped: boolean
}

export class CommandSubmitter {
  constructor(
    private readonly replica: NodeReplica,
    private readonly inflightRequests: InflightRequests,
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
          // A node that has restarted in an idle cluster is behind on log time, until it sees an entry such as this.
          // An attempt is also late if another with its id was refused after this one had been composed.
          if (!skipped) continue
          throw outcomeUnknown('this node fell behind')
        case 'full':
        case 'no-memory': {
          const { settings, memory } = this.replica.machine
          const problem =
            event.why === 'full'
              ? `the cluster has its ${settings.limits.receipts} receipts in use`
              : memory.limitError().message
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
        // With no leader it would only be dropped, and a call that was never sent is known not to have been applied.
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
      const stopListening = this.inflightRequests.listen(client, tag, (event) => {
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
