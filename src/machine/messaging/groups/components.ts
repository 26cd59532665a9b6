import type { Timers } from '../../core/timers.js'
import type { Table } from '../../store.js'
import type { MessageBroker } from '../broker.js'
import type { MessageQueue } from '../queues.js'
import type { QueueItem } from '../rows.js'
import type { GroupRow, InstanceRow, SlotRow } from './rows.js'

/** A place for one primary, with its own state. A slot handles one message at a time. */
export interface Slot {
  row: SlotRow
  /** The messages that have been routed to the slot, and that have not been claimed yet. */
  slotQueue: MessageQueue
  primary: Instance | undefined
  /** The message that the primary is handling. The item is in the primary's inbox. */
  claim: QueueItem | undefined
  /** The number of claims that follow `claim` in that inbox, and the length of their bodies. See prefetch.ts. */
  aheadCount: number
  aheadLength: number
}

export interface Instance {
  row: InstanceRow
  inbox: MessageQueue
}

/** The tables and timers that all groups share. */
export interface GroupComponents {
  broker: MessageBroker
  groups: Table<GroupRow>
  slots: Table<SlotRow>
  instances: Table<InstanceRow>
  timers: Timers<Slot>
}
