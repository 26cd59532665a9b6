// The stored state with which a member starts for the first time.

import { Machine } from '../machine/machine.js'
import type { Member, Membership, LogId } from '../raft/types.js'
import type { StateRecord, StoredState } from '../replica/interfaces.js'

const EMPTY_LOG_ID: LogId = { index: 0, term: 0, stamp: 0 }

function initialState(membership: Membership, at: LogId, records: StateRecord[], hash: string): StoredState {
  const base = { ...at, membership }
  return { hardState: { term: at.term, vote: null }, base, entries: [], checkpoint: { ...base, hash }, records }
}

/**
 * Returns the state of every initial member of a new cluster. `from` supplies records for the cluster to start with.
 */
export function bootstrapState(
  members: Member[],
  from?: { records: StateRecord[]; hash: string; stamp: number },
): StoredState {
  const voters = members.map(({ id }) => id)
  const membership = { members, voters, outgoing: [], revision: 0, lastId: Math.max(...voters) }
  if (!from) return joiningMemberState(membership)
  // The records are placed at index 1. At index 0, a member that joins later would seem to have them already, and would
  // never be sent a snapshot.
  return initialState(membership, { index: 1, term: 1, stamp: from.stamp }, from.records, from.hash)
}

/** Returns the state of a member that joins a running cluster: no records, and a committed membership that lists it. */
export function joiningMemberState(membership: Membership): StoredState {
  return initialState(membership, EMPTY_LOG_ID, [], new Machine().store.hash())
}
