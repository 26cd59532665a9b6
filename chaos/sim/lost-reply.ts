import type { LeaseEvent } from '../../src/api/commands.js'
import type { Fault } from './fault.js'

/** The connection is reset soon enough that the rest of the lost frame is sent again before any call gives up. */
const RESET_AFTER_MS = 300

/**
 * Makes a fault that leaves a gap in a client's events:
 * 1. The client misses one frame that holds an event of this type.
 * 2. The client receives the frames that follow.
 * 3. The client's connection is reset.
 * Such a gap also occurs when a client changes nodes between two entries, or when its node skips entries by installing
 * a snapshot, but random faults seldom produce it.
 */
const missing =
  (type: LeaseEvent['type']): Fault =>
  ({ cluster: { eventLoop }, clientSlot: { host }, tookEffect }) => {
    const before = host.drops
    let armed = true
    host.drops = (frame) => {
      if (!armed || !frame.toClient || !frame.text.includes(`"type":"${type}"`)) return before(frame)
      armed = false
      tookEffect()
      eventLoop.schedule(RESET_AFTER_MS, () => host.resetConnections())
      return true
    }
    return () => (armed = false)
  }

export const lostReply = missing('replies')
export const lostGrant = missing('granted')

/**
 * Drops, for the rest of the client's life, every frame that holds only recalls. The client must then learn of recalls
 * from the responses to its renewals.
 */
export const lostRecalls: Fault = ({ clientSlot: { host } }) => {
  const before = host.drops
  host.drops = (frame) =>
    (frame.text.startsWith('[{"type":"recalled"') &&
      (JSON.parse(frame.text) as { type: string }[]).every(({ type }) => type === 'recalled')) ||
    before(frame)
  return () => undefined
}
