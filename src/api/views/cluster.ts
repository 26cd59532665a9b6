// The views that operators read: a node's status, the members and the tokens.
import { z } from 'zod'
import { scopeSchema } from '../admin.js'
import { MEMORY_KINDS } from '../memory.js'
import { boolean, integer, object, text } from './fields.js'

const memberViewSchema = object({
  /** The member's name, which stays the same when the member is replaced. */
  id: text,
  endpoint: text,
  voter: boolean,
})

const memberDetailsSchema = object({
  ...memberViewSchema.shape,
  /** The member's number, which is never reused. A replacement gets a new one. */
  memberId: integer,
  peer: text,
  state: z.enum(['voter', 'joining', 'leaving']),
})

export const membersViewSchema = object({
  cluster: text,
  leader: text.nullable(),
  /** The highest `memberId` that there has been. */
  lastId: integer,
  members: z.array(memberDetailsSchema),
})

export const tokenViewSchema = object({
  id: text,
  /** Several tokens may share a name, so that a secret can be changed without a gap. */
  name: text,
  scope: scopeSchema,
})

const trafficSchema = object({
  operations: integer,
  /** How many entries with operations the node has committed as the leader. */
  commits: integer,
  /** The total time that those commits took. */
  commitMs: z.number(),
})

const memoryViewSchema = object({
  /** An estimate of the heap that the replicated state takes on each node. All nodes compute the same figure. */
  usedBytes: integer.describe('An estimate of the heap that the replicated state takes on each node.'),
  /** New work is refused once `usedBytes` passes this. Null while there is no budget, as at cluster version 1. */
  budgetBytes: integer.nullable().describe('Past this, new work is refused.'),
  /** The heap limit of the smallest voter, from which the budget follows. Null until a voter has reported its own. */
  smallestHeapBytes: integer.nullable(),
  /** How many voters have reported their heaps. The budget may still fall until all have. */
  reportedHeaps: integer,
  usedByKind: z.record(z.enum(MEMORY_KINDS), integer),
})

const recoveriesSchema = object({ count: integer, at: z.number(), reason: text })

const vitalsSchema = object({
  diskStalled: boolean,
  /** How often the node has found conflicting committed entries since it started. Any means that writes were lost. */
  conflicts: integer,
  traffic: trafficSchema,
  /** These counts cover the whole cluster. */
  counts: object({ sessions: integer, leases: integer, waiters: integer, runs: integer, incidents: integer }),
  memory: memoryViewSchema,
  recoveries: recoveriesSchema.nullable(),
})

export const nodeStatusSchema = object({
  id: text.describe('The node that answered. All of this is its own view.'),
  role: z.enum(['leader', 'candidate', 'follower', 'learner']),
  term: integer,
  applied: integer,
  /** Null unless the reader asked for the hash. */
  stateHash: text.nullable(),
  /** The members whose state hash differed from this node's when they last compared. */
  differsFrom: z.array(text),
  /** The newest cluster version that this node can run. */
  version: integer,
  /** The version that the cluster has turned on. */
  clusterVersion: integer,
  members: z.array(memberViewSchema),
  vitals: vitalsSchema,
})

export type MemberView = z.infer<typeof memberViewSchema>
export type MemberDetails = z.infer<typeof memberDetailsSchema>
export type MembersView = z.infer<typeof membersViewSchema>
export type TokenView = z.infer<typeof tokenViewSchema>
/** What a node has counted since it started. */
export type Traffic = z.infer<typeof trafficSchema>
export type MemoryView = z.infer<typeof memoryViewSchema>
/** How often a node's watchdog has restarted or replaced it, and the last occasion. */
export type Recoveries = z.infer<typeof recoveriesSchema>
export type Vitals = z.infer<typeof vitalsSchema>
export type NodeStatus = z.infer<typeof nodeStatusSchema>

export interface ChangedMembers extends MembersView {
  /** What a new member's data folder begins with. */
  admission: string
}
