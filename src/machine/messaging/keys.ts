// The keys of destinations and of their queues. The rows of queue items and blocked sends store these keys, so their
// spelling cannot change. The key of an inbox comes from `inboxKeyOf` in api/messaging.ts.
//
// A destination's key is JSON: an array for a channel, and a string for a group. No two destinations therefore share a
// key, and a prefix can be put before one without a separator. No code parses a key.

export const channelKeyOf = (session: string, channel: string): string => JSON.stringify([session, channel])

export const groupKeyOf = (group: string): string => JSON.stringify(group)

/**
 * Returns the key of the queue in which a channel with `deliver: one` keeps the messages that no receiver has claimed.
 */
export const workQueueKeyOf = (channelKey: string): string => `pool${channelKey}`

/** Returns the key of the queue in which a channel keeps its latest messages for participants that enrol later. */
export const retainedKeyOf = (channelKey: string): string => `retained${channelKey}`

/** Returns the key of the queue in which a group keeps the messages that it has not routed to a slot yet. */
export const backlogKeyOf = (groupKey: string): string => `backlog${groupKey}`

/** Returns the key of the queue in which a slot keeps the messages that have been routed to it. */
export const slotQueueKeyOf = (groupKey: string, slot: number): string => `lane${slot}${groupKey}`

export const parkedKeyOf = (groupKey: string): string => `parked${groupKey}`

/**
 * Returns the key under which a closed queue is emptied. `lastPosition` is the last fence issued before it was closed.
 */
export const discardedKeyOf = (queueKey: string, lastPosition: number): string =>
  `discarded ${lastPosition} ${queueKey}`
