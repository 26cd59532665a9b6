// The estimated sizes of messages, channels and groups. `Sizing` has the rules that they must follow.
import type { GroupSettings } from '../../api/groups.js'
import type { GroupRow, InstanceRow, SlotRow } from '../messaging/groups/rows.js'
import type { MessageDraft, QueueItem } from '../messaging/rows.js'
import type { Session } from '../sessions/session.js'
import { ROW_BYTES } from '../store.js'
import { jsonBytes, type Sizing, sumOf, textBytes, traceBytes, ERROR_TEXT_BYTES } from './sizing.js'

const ITEM_BYTES = 180
/** A field that most rows of a table lack may need an array of its own. */
const ADDED_FIELD_BYTES = 40
const SLOT_BYTES = 416
/** Each word of a topic filter is a node in a tree, with a map and a set of its own. */
const FILTER_WORD_BYTES = 500

/** Returns the size of a message without the leading parts of a long body, which are rows of their own. */
export function messageBytes({ origin, text, to, reserved, traceparent }: MessageDraft): number {
  const lists = (to ? 48 + sumOf(to, textBytes) : 0) + (reserved ? 200 + sumOf(reserved.accounts, textBytes) : 0)
  return 200 + textBytes(origin) + textBytes(text) + traceBytes(traceparent) + lists
}

export const MESSAGE_SIZING: Sizing<MessageDraft> = { kind: 'messages', bytesOf: messageBytes }

export const PART_SIZING: Sizing<{ text: string }> = { kind: 'messages', bytesOf: ({ text }) => 300 + textBytes(text) }

export const UPLOAD_SIZING: Sizing<unknown> = { kind: 'messages', bytesOf: () => 450 }

/** Returns the size of one more queue item, for a queue whose key is about as long as the given key. */
export const queueItemBytes = (key: string): number => ROW_BYTES + ITEM_BYTES + textBytes(key)

function itemBytes({ queue, copy, suspect, cause, causeBytes = 0 }: QueueItem): number {
  const parked = cause === undefined ? 0 : Math.max(ERROR_TEXT_BYTES, causeBytes)
  return (
    ITEM_BYTES + textBytes(queue) + (copy ? 48 + textBytes(copy.state) : 0) + (suspect ? ADDED_FIELD_BYTES : 0) + parked
  )
}

export const ITEM_SIZING: Sizing<QueueItem> = { kind: 'messages', bytesOf: itemBytes }

export const BLOCKED_SEND_SIZING: Sizing<{ bound: string[] }> = {
  kind: 'messages',
  bytesOf: ({ bound }) => 200 + sumOf(bound, (key) => 80 + textBytes(key)),
}

/**
 * Returns the size of a session's channels. Each has its layers and two queues, under keys that repeat the session's
 * name.
 */
export function channelsBytes({ name, protocol }: Session): number {
  const channels = Object.entries(protocol.definition.channels ?? {})
  return (
    300 +
    sumOf(channels, ([channel, qualities]) => 3000 + 3 * (textBytes(name) + textBytes(channel)) + jsonBytes(qualities))
  )
}

/**
 * A listener counts as nothing, because the size of its participant includes it. `listen` therefore never needs room.
 */
export const LISTENER_SIZING: Sizing<unknown> = { kind: 'participants', bytesOf: () => -ROW_BYTES }

/**
 * Caches the sizes of settings. A group's row can be saved for every message, and its settings are replaced but never
 * modified.
 */
const settingsSizes = new WeakMap<GroupSettings, number>()

function settingsBytes(settings: GroupSettings): number {
  let bytes = settingsSizes.get(settings)
  if (bytes !== undefined) return bytes
  const filters = sumOf(
    settings.topics,
    (filter) => 2 * textBytes(filter) + FILTER_WORD_BYTES * filter.split('.').length,
  )
  settingsSizes.set(settings, (bytes = 1464 + 4 * textBytes(settings.name) + filters))
  return bytes
}

const emptySlotBytes = (group: string): number => SLOT_BYTES + 3 * textBytes(group)

/** Returns the size of a group with its slots, before the slots have any state. */
export const newGroupBytes = (settings: GroupSettings): number =>
  settingsBytes(settings) + settings.primaries * (ROW_BYTES + emptySlotBytes(settings.name))

export const GROUP_SIZING: Sizing<GroupRow> = {
  kind: 'groups',
  bytesOf: ({ settings, initial }) => settingsBytes(settings) + textBytes(initial),
}

export const SLOT_SIZING: Sizing<SlotRow> = {
  kind: 'groups',
  bytesOf: ({ group, state, window }) => emptySlotBytes(group) + textBytes(state) + (window ? ADDED_FIELD_BYTES : 0),
}

export const INSTANCE_SIZING: Sizing<Pick<InstanceRow, 'group' | 'name' | 'client' | 'pipelined'>> = {
  kind: 'instances',
  bytesOf: ({ group, name, client, pipelined }) =>
    500 +
    textBytes(group) +
    textBytes(name) +
    (client === undefined ? 0 : 32 + textBytes(client)) +
    (pipelined ? ADDED_FIELD_BYTES : 0),
}
