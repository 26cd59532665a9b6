import type { Timers } from '../../core/timers.js'
import type { Table } from '../../store.js'
import type { MessageBroker } from '../broker.js'
import type { MessageQueue } from '../queues.js'
import type { QueueItem } from '../rows.js'
import type { GroupRow, InstanceRow, SlotRow } from './rows.js'

export interface Slot {
  row: SlotRow
  /** The messages that have been routed to it. */
  slotQueue: MessageQueue
  holder: Instance | undefined
  /** In its holder's inbox. */
  claim: QueueItem | undefined
}

export interface Instance {
  row: InstanceRow
  inbox: MessageQueue
}

export interface GroupComponents {
  broker: MessageBroker
  groups: Table<GroupRow>
  slots: Table<SlotRow>
  instances: Table<InstanceRow>
  timers: Timers<Slot>
}
