import type { LeaseEvent } from '../../src/wire/commands.js'
import type { Fault } from './faults.js'

/** Short enough that whatever else the frame carried comes again before any call gives up. */
const RESET_AFTER_MS = 300

/**
 * A client misses one frame with such an event and gets those after it, and then its connection is reset. It sees such a
 * gap when it changes nodes between two entries, or when its node skips entries by a snapshot, but by chance only seldom.
 */
const missing =
  (type: LeaseEvent['type']): Fault =>
  ({ cluster: { timeline }, seat: { host }, bite }) => {
    const before = host.drops
    let armed = true
    host.drops = (frame) => {
      if (!armed || !frame.toClient || !frame.text.includes(`"type":"${type}"`)) return before(frame)
      armed = false
      bite()
      timeline.schedule(RESET_AFTER_MS, () => host.resetConnections())
      return true
    }
    return () => (armed = false)
  }

export const lostReply = missing('replies')
export const lostGrant = missing('granted')

/** From now on the client misses each frame that holds nothing but recalls, so it must learn of them by its renewals. */
export const lostRecalls: Fault = ({ seat: { host } }) => {
  const before = host.drops
  host.drops = (frame) =>
    (frame.text.startsWith('[{"type":"recalled"') &&
      (JSON.parse(frame.text) as { type: string }[]).every(({ type }) => type === 'recalled')) ||
    before(frame)
  return () => undefined
}
