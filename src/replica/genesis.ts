import { Machine } from '../machine/machine.js'
import type { Member } from '../raft/types.js'
import type { StoredState } from './ports.js'

/** The state with which every founding member of a cluster begins. */
export function genesis(members: Member[], voters = members.map(({ id }) => id)): StoredState {
  const base = { index: 0, term: 0, stamp: 0, membership: { members, voters, outgoing: [] } }
  const checkpoint = { ...base, hash: new Machine().store.hash() }
  return { hardState: { term: 0, vote: null }, base, entries: [], checkpoint, records: [] }
}
