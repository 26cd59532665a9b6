import { queueItemBytes } from '../../memory/messaging-sizes.js'
import { sumOf } from '../../memory/sizing.js'
import type { MessageBroker } from '../broker.js'
import type { MessageDraft, QueueItem } from '../rows.js'
import type { Group } from './group.js'

/** A body up to this long may replace any other, since the rest of a message takes more than that. */
const SMALL_BODY_LENGTH = 256

/** A message that a handler's commit publishes, and the groups that will store it. */
export interface Emission {
  draft: MessageDraft
  groups: Group[]
  /** No group matches its topic, so the only group that stores it is the handler's own, which parks it. */
  isUnmatched: boolean
}

/**
 * Throws LIMIT unless the store has room for all that a commit emits, and gives each draft its reservation if it needs one.
 *
 * A commit that exchanges its message for one that is no longer always passes. Groups that pass messages around a cycle therefore keep
 * moving however full the store is, and only a commit that makes the backlog larger can be told to wait.
 */
export function findRoomFor(emissions: Emission[], claim: QueueItem, { messages, memory }: MessageBroker): void {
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
  // Only bodies and counts are compared. Topics and keys differ around a cycle, but they cannot grow without end.
  const isExchange =
    memory.isEnforced &&
    messages.hasOneHolder(claim.id) &&
    sumOf(kept, ({ groups }) => groups.length) === 1 &&
    sumOf(kept, ({ draft }) => draft.length) <= Math.max(consumed.length, SMALL_BODY_LENGTH)
  if (isExchange) {
    // The new message takes the old one's place in the accounts, or their publisher could fill a cycle without end.
    for (const { draft } of kept) if (consumed.reserved) draft.reserved = consumed.reserved
    return
  }
  quotas.checkForHandler([...new Set(kept.flatMap(({ groups }) => groups))], total('bytesWithParts'))
  for (const { draft, groups, bytesWithParts } of kept)
    draft.reserved = quotas.reserveForHandler(groups, bytesWithParts)
}
