import type { LeaseStatus } from '../../../api/calls.js'
import { jobPositionOfRecall } from '../../../api/runs.js'
import type { SortedList } from '../../../base/sorted-list.js'
import type { Enrolment } from '../../sessions/enrolment.js'
import type { Lease } from '../leases.js'
import { keyAt, type Listing } from '../listing.js'
import type { Recalls } from '../recalls.js'
import type { TrackedRequests } from './tracked-requests.js'

/** What an HTTP caller can read of its lease. */
export interface LeaseLists {
  ttl: number
  recalls: Listing<LeaseStatus['recalls'][number]>
  participants: Listing<LeaseStatus['participants'][number]>
}

/** Lists the rows of one lease, out of a list that is sorted by lease and then by a key. */
function listOfLease<Row extends { lease: number }, Item>(
  rows: SortedList<Row>,
  lease: number,
  keyOf: (row: Row) => number,
  itemOf: (row: Row) => Item,
): Listing<Item> {
  return function* (after) {
    const last = keyAt(after, 0, -Infinity)
    for (const row of rows.from((other) => other.lease < lease || (other.lease === lease && keyOf(other) <= last))) {
      if (row.lease !== lease) return
      yield { position: [keyOf(row)], items: () => [itemOf(row)] }
    }
  }
}

export function listsOfLease(
  { id, ttl }: Lease,
  { recalls, enrolment }: { recalls: Recalls; enrolment: Enrolment },
  trackedRequests: TrackedRequests,
): LeaseLists {
  return {
    ttl,
    recalls: listOfLease(
      recalls.sorted,
      id,
      ({ seq }) => seq,
      ({ seq, error, gone = false, worker }) =>
        worker === undefined
          ? { request: seq, fence: trackedRequests.get(id, seq)?.fence ?? 0, error, gone }
          : { request: worker, fence: jobPositionOfRecall(seq), error, gone },
    ),
    participants: listOfLease(
      enrolment.sorted,
      id,
      ({ arrival }) => arrival,
      ({ session, name, role }) => ({ session, name, role }),
    ),
  }
}
