import type { GroupSettings, Site } from '../../../api/groups.js'

export interface GroupRow {
  settings: GroupSettings
  /** The state of a slot that has not committed a state yet. It comes from the first instance that supplied one. */
  initial: string | null
  /** Whether the group has ever had a primary. */
  started: boolean
  /** The index of the slot that round-robin tries next. */
  turn: number
}

export interface SlotRow {
  group: string
  index: number
  state: string | null
  /** The fence of the latest claim that has been the slot's first. */
  used: number
  /** The log time at which the slot's claim times out or, if it has no claim, at which its pause ends. */
  due: number | null
  /** The most claims that the slot may have, while a recent failure keeps that below the group's `prefetch`. */
  window?: number
}

export interface InstanceRow {
  group: string
  lease: number
  /** The sequence number of the instance's `join` operation. */
  seq: number
  name: string
  site: Site
  /** The slot of which the instance is the primary, or null for a standby. */
  slot: number | null
  /** The position in its inbox at which the instance is told its current role. Standbys are promoted in this order. */
  since: number
  /** Whether the instance has acknowledged its current role. A primary gets no message before that. */
  ready: boolean
  /**
   * Whether the instance has let a claim time out without answering. It is not promoted until it acknowledges its new
   * role.
   */
  silent: boolean
  /** Set if the instance has declared that it can handle claims that follow others. */
  pipelined?: true
  /** The name of the instance's client, and the date at which it joined. Cluster version 1 has neither key. */
  client?: string | null
  joinedAt?: number
}
