// The handshake, which is the first frame in each direction of a link. The dialling node says who it is, and the other
// node admits it or gives the reason for refusing.
import { z } from 'zod'
import type { Member, MemberId } from '../raft/types.js'
import { verifyMembershipProof, MAX_PROOF_LENGTH } from './membership-proof.js'
import { linkReportSchema } from './schemas.js'

export const PEER_PROTOCOL_VERSION = 3

const helloSchema = z.object({
  cluster: z.string(),
  id: z.int().min(1),
  introductions: z.array(z.string()).max(MAX_PROOF_LENGTH).default([]),
  report: linkReportSchema.optional(),
})

const replySchema = z.object({
  refusal: z.string().max(200).optional(),
  removed: z.boolean().optional(),
  report: linkReportSchema.optional(),
})

export type Hello = z.infer<typeof helloSchema>
export type HandshakeReply = z.infer<typeof replySchema>

export interface KnownMembers {
  members: Member[]
  lastId: MemberId
}

export const encodeHandshake = (greeting: Hello | HandshakeReply): string =>
  JSON.stringify({ version: PEER_PROTOCOL_VERSION, ...greeting })

function decode<T>(schema: z.ZodType<T>, frame: string): T {
  const value = JSON.parse(frame) as { version?: unknown } | null
  if (value?.version !== PEER_PROTOCOL_VERSION) throw new Error(`the peer speaks version ${Number(value?.version)}`)
  const result = schema.safeParse(value)
  if (!result.success) throw new Error("the peer's greeting is malformed")
  return result.data
}

export const decodeHello = (frame: string): Hello => decode(helloSchema, frame)
export const decodeHandshakeReply = (frame: string): HandshakeReply => decode(replySchema, frame)

export function isRemoved({ members, lastId }: KnownMembers, id: MemberId): boolean {
  return id <= lastId && !members.some((member) => member.id === id)
}

/** Decides whether to admit a dialling peer. `key` is the peer id that it has proved to own in the Noise handshake. */
export function authorizePeer(cluster: string, known: KnownMembers, key: string, hello: Hello): HandshakeReply {
  const { id, introductions } = hello
  if (hello.cluster !== cluster) return { refusal: 'it belongs to another cluster' }
  if (known.members.some((member) => member.id === id && member.key === key)) return {}
  if (isRemoved(known, id)) return { refusal: 'this member has been removed', removed: true }
  const trusted = new Set(known.members.map((member) => member.key))
  const admitted = id > known.lastId && verifyMembershipProof(cluster, introductions, { id, key }, trusted)
  return admitted ? {} : { refusal: 'it does not know this key' }
}
