// What an election says about its leader.
import { z } from 'zod'
import { fromJson, toJson } from './bodies.js'
import { LIMITS } from './limits.js'
import { exceedsBytes } from './validate.js'

const SUBJECT = "the candidate's value"

/** An election's leader as the cluster reports it. `value` is JSON text, and is absent if the candidate gave none. */
export interface EncodedLeader extends Omit<Leader, 'value'> {
  value?: string
}

/** The leader of an election. */
export interface Leader {
  /** The `value` that the leader gave as a candidate, or null if it gave none. */
  value: unknown
  /** The fence of the leader's grant. Each new leader has a higher one. */
  fence: number
  /** The name of the leader's client, or its address if it gave none. */
  client: string | null
  /** When the leader was elected, as an ISO 8601 time in UTC. */
  since: string | null
}

export const encodeLeaderValue = (value: unknown): string | undefined =>
  value === undefined ? undefined : toJson(value, SUBJECT, LIMITS.leaderValueBytes)

export const decodeLeader = ({ value, ...grant }: EncodedLeader): Leader => ({
  value: value === undefined ? null : fromJson(value, SUBJECT),
  ...grant,
})

function isReadable(text: string): boolean {
  if (exceedsBytes(text, LIMITS.leaderValueBytes)) return false
  try {
    fromJson(text, SUBJECT)
    return true
  } catch {
    return false
  }
}

/** The text is checked before it is proposed, because one unreadable value would fail every observer of the election. */
export const leaderValueSchema = z
  .string()
  .refine(isReadable, `expected JSON of at most ${LIMITS.leaderValueBytes} bytes`)
