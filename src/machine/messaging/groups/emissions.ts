import { queueItemBytes } from '../../memory/messaging-sizes.js'
import { sumOf } from '../../memory/sizing.js'
import type { MessageBroker } from '../broker.js'
import type { MessageDraft, QueueItem } from '../rows.js'
import type { Group } from './group.js'

/**
 * A body up to this length may replace any other in an exchange, because the rest of a message takes more memory than
 * that.
 */
const SMALL_BODY_LENGTH = 256

/** A message that a handler's commit publishes, and the groups that will store it. */
export interface Emission {
  draft: MessageDraft
  groups: Group[]
  /** Whether no group matches the topic. The message is then parked in the handler's own group. */
  isUnmatched: boolean
}

/**
 * Throws LIMIT unless the store has room for all that a commit emits. A draft that needs a reserve gets its charge.
 *
 * A commit that exchanges its message for a single message that is no longer than the first is always accepted. Groups
 * that pass messages around a cycle therefore keep moving however full the store is, and only a commit that makes the
 * backlog larger can be told to wait.
 */
export function reserveRoomFor(emissions: Emission[], claim: QueueItem, { messages, memory }: MessageBroker): void {
  const { quotas } = messages
  const kept = emissions
    .filter(({ groups }) => groups.length > 0)
    .map(({ draft, groups }) => ({
      draft,
      groups,
      ...messages.costOf(
        draft,
        sumOf(groups, ({ key }) => queueItemBytes(key)),
      ),
    }))
  if (kept.length === 0) return
  const total = (measure: 'length' | 'bytes' | 'bytesWithParts'): number => sumOf(kept, (one) => one[measure])
  if (quotas.fitsCommonPart('handlers', { length: total('length'), bytes: total('bytes') })) return

  const consumed = messages.get(claim.id)
  // Only the bodies and the numbers of messages are compared. Topics and keys differ around a cycle, but they cannot
  // grow without end.
  const isExchange =
    memory.isEnforced &&
    messages.hasOneReference(claim.id) &&
    sumOf(kept, ({ groups }) => groups.length) === 1 &&
    sumOf(kept, ({ draft }) => draft.length) <= Math.max(consumed.length, SMALL_BODY_LENGTH)
  if (isExchange) {
    // The new message takes over the old one's charge. Otherwise each exchange would free the publisher's quota, and
    // that publisher could fill a cycle without end.
    for (const { draft } of kept) if (consumed.reserved) draft.reserved = consumed.reserved
    return
  }
  quotas.checkForHandler([...new Set(kept.flatMap(({ groups }) => groups))], total('bytesWithParts'))
  for (const { draft, groups, bytesWithParts } of kept)
    draft.reserved = quotas.reserveForHandler(groups, bytesWithParts)
}
