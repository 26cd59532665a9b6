// Gets an HTTP caller's message into the cluster. Each step is a call with a receipt of its own, so a repeat retraces them.
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Destination } from '../../../machine/queue/admissions.js'
import type { Machine } from '../../../machine/machine.js'
import type { CallOperation } from '../../../wire/calls.js'
import type { Cast } from '../../../wire/channels.js'
import { PetrelError } from '../../../wire/errors.js'
import { LIMITS } from '../../../wire/limits.js'
import { type Body, type Encoded, splitText } from '../../../wire/mail.js'
import type { LeaseClaim, Visit } from '../visit.js'

const LOOK_EVERY_MS = 20
/** Only a try evicts a laggard, so there is one this often even if there seems to be no room. */
const TRY_EVERY_MS = 1000

export interface Posting {
  body: Encoded
  lease?: LeaseClaim
  waitMs: number
  operationFor(body: Body): CallOperation
  hasRoom(machine: Machine): boolean
}

export const hasRoomIn = (
  { mail }: Machine,
  destinations: Destination[],
  draft: Parameters<Destination['obstacle']>[0],
): boolean => mail.engine.admissions.obstacle(draft, destinations) === undefined

/** `name` keeps the steps of several bodies in one call apart. */
export async function storeBody(
  visit: Visit,
  { text, bytes }: Encoded,
  lease: LeaseClaim | undefined,
  name = '',
): Promise<Body> {
  const parts = splitText(text, LIMITS.partLength)
  const body: Body = { text: parts.pop() ?? '', bytes: bytes || undefined }
  for (const [index, part] of parts.entries()) {
    const { reply } = await visit.call(
      { type: 'part', upload: body.upload, index, text: part },
      { lease, step: `part ${name} ${index}` },
    )
    if (reply.status === 'stored') body.upload = reply.id
  }
  return body
}

/** The node waits for room, since the caller may not be there to withdraw a message that the cluster holds. */
export async function post(visit: Visit, posting: Posting): Promise<{ id: number }> {
  const { lease, waitMs } = posting
  const until = performance.now() + waitMs
  const body = await storeBody(visit, posting.body, lease)
  for (let round = 0; ; round++) {
    const { reply, replayed } = await visit.call(posting.operationFor(body), { lease, step: `try ${round}` })
    if (reply.status !== 'blocked') return { id: reply.status === 'stored' ? reply.id : 0 }
    // An earlier copy of this call may have got in at a later round.
    if (replayed) continue
    if (performance.now() >= until) throw new PetrelError('LIMIT', `not sent: ${reply.reason}`)
    const tryAt = Math.min(until, performance.now() + TRY_EVERY_MS)
    do await visit.wait(LOOK_EVERY_MS)
    while (performance.now() < tryAt && !posting.hasRoom(visit.node.replica.machine))
  }
}

/** Undefined if the channel has become reliable. */
export async function cast(
  visit: Visit,
  { client, number: lease }: LeaseClaim,
  sender: Pick<Cast, 'enroll' | 'channel' | 'to' | 'echo' | 'sentAt'>,
  { text, bytes }: Encoded,
): Promise<{ id: number } | undefined> {
  // The caller counts nothing, and may use any node next.
  const id = Math.round((performance.timeOrigin + performance.now()) * 1000)
  const parts = splitText(text, LIMITS.partLength)
  for (const [part, piece] of parts.entries()) {
    const more = part < parts.length - 1 || undefined
    const message: Cast = { type: 'cast', lease, ...sender, id, bytes: bytes || undefined, part, more, text: piece }
    const outcome = await new Promise((resolve) => visit.node.gateway.switchboard.cast(client, message, resolve))
    if (outcome instanceof PetrelError) throw outcome
    if (outcome === 'stale') return undefined
    if (more) await nextTurn()
  }
  return { id }
}
