import { Machine } from '../machine/machine.js'
import type { Member, Membership, Position } from '../raft/types.js'
import type { StateRecord, StoredState } from './ports.js'

const NOWHERE: Position = { index: 0, term: 0, stamp: 0 }

function beginning(membership: Membership, at: Position, records: StateRecord[], hash: string): StoredState {
  const base = { ...at, membership }
  return { hardState: { term: at.term, vote: null }, base, entries: [], checkpoint: { ...base, hash }, records }
}

/** The state with which every founding member begins. `from` gives the cluster records from the start. */
export function genesis(
  members: Member[],
  from?: { records: StateRecord[]; hash: string; stamp: number },
): StoredState {
  const voters = members.map(({ id }) => id)
  const membership = { members, voters, outgoing: [], revision: 0, lastId: Math.max(...voters) }
  if (!from) return newcomerState(membership)
  // At index 0 a newcomer's empty state would pass for these records, and it would never be sent them.
  return beginning(membership, { index: 1, term: 1, stamp: from.stamp }, from.records, from.hash)
}

/** It has nothing but a committed membership that lists it. */
export function newcomerState(membership: Membership): StoredState {
  return beginning(membership, NOWHERE, [], new Machine().store.hash())
}
