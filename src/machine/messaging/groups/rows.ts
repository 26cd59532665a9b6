import type { GroupSettings, Site } from '../../../api/groups.js'

export interface GroupRow {
  settings: GroupSettings
  /** The state of a slot that has committed none, from the first instance that gave one. */
  initial: string | null
  started: boolean
  /** The slot that round-robin tries next. */
  turn: number
}

export interface SlotRow {
  group: string
  index: number
  state: string | null
  /** The fence of its last claim. */
  used: number
  /** When its claim has failed or, without one, when its pause after a failure ends. */
  due: number | null
}

export interface InstanceRow {
  group: string
  lease: number
  /** The number of its `join`. */
  seq: number
  name: string
  site: Site
  slot: number | null
  /** The position of its appointment to the role that it has now. Standbys are promoted in this order. */
  since: number
  /** It has acknowledged that appointment. */
  ready: boolean
  /** It let a claim run out without a word, so it is not promoted until it has shown that it is alive. */
  silent: boolean
}
