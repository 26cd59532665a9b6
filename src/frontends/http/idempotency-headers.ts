// `Idempotency-Key` makes a call safe to repeat. `Idempotency-Done` names the keys that the caller will never send again,
// so that their receipts can go early.
import type { IncomingMessage } from 'node:http'
import { z } from 'zod'
import type { DoneWith } from '../../api/calls.js'
import { LIMITS } from '../../api/limits.js'
import { validate } from '../../api/validate.js'

export const idempotencyKeySchema = z
  .string()
  .regex(/^[ -~]{1,255}$/, 'expected 1 to 255 printable ASCII characters')
  .describe('Repeating the call with the same key, on any node, changes nothing and gets the first answer.')

export const DONE_HEADER = 'Idempotency-Done'

/** Names the step of a request that stores its message. At cluster version 2 every try of a message is round 0. */
export const sendingStep = (round: number): string => `try ${round}`

export const doneHeaderSchema = z
  .string()
  .describe(
    `Up to ${LIMITS.doneKeys} earlier keys of the same lease or token, separated by commas, that were each sent once and answered.`,
  )

const keysSchema = z.array(idempotencyKeySchema).max(LIMITS.doneKeys, `expected at most ${LIMITS.doneKeys} keys`)

/** Returns the items of `Idempotency-Done`. As in any HTTP list, empty items and the spaces around an item are ignored. */
export function doneKeysOf({ headers }: IncomingMessage): string[] {
  const header = headers[DONE_HEADER.toLowerCase()]?.toString()
  if (header === undefined) return []
  const items = header.split(',').map((item) => item.trim())
  return validate(keysSchema, items.filter(Boolean), DONE_HEADER)
}

/**
 * Turns the items into what the log holds. An item is the id of one of the lease's requests, or else a key. A key does not
 * say which route it was sent to, so it stands for the receipt of a plain call and for that of a message.
 */
export function toDoneWith(
  items: string[],
  leaseId: string | undefined,
  receiptIdOf: (key: string, step?: string) => string,
): DoneWith {
  const done: DoneWith = { calls: [], requests: [] }
  for (const item of items) {
    const [, lease, seq] = /^(.+)-(\d{1,15})$/.exec(item) ?? []
    if (lease !== undefined && lease === leaseId) done.requests.push(Number(seq))
    else done.calls.push(receiptIdOf(item), receiptIdOf(item, sendingStep(0)))
  }
  return done
}
