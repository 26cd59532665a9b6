// Applies log entries to the machine, and verifies stored state against its hash.
import { messageOf } from '../base/assert.js'
import { CorruptionError } from '../base/corruption.js'
import type { Entry } from '../raft/types.js'
import type { Checkpoint, Disk, SnapshotReader, StateRecord } from './interfaces.js'
import type { RecordHasher, StateMachine, StateStore } from './state-machine.js'

function checkHash(found: string, { hash, index }: Pick<Checkpoint, 'hash' | 'index'>): void {
  if (found !== hash) throw new CorruptionError(`the state at index ${index} has the hash ${found}, not ${hash}`)
}

export function verified<Machine extends { store: StateStore }>(
  machine: Machine,
  checkpoint: Pick<Checkpoint, 'hash' | 'index'>,
): Machine {
  checkHash(machine.store.hash(), checkpoint)
  return machine
}

/**
 * Opens a reader of the last checkpoint that throws at the end if the state hash is wrong. Each record has its own
 * checksum, but only the hash shows that a record is missing. `hash` must be a new hasher.
 */
export async function openVerified(disk: Pick<Disk, 'openSnapshot'>, hash: RecordHasher): Promise<SnapshotReader> {
  const reader = await disk.openSnapshot()
  const next = async (maxBytes: number): Promise<StateRecord[]> => {
    const records = await reader.next(maxBytes)
    for (const [key, value] of records) hash.add(key, value)
    if (records.length === 0) checkHash(hash.toString(), reader.checkpoint)
    return records
  }
  return { ...reader, next }
}

export function applyEntry<Command, Event>(
  machine: StateMachine<Command, Event>,
  { index, stamp, data }: Entry,
): { commands: Command[]; events: Event[] } {
  try {
    const commands = data === '' ? [] : (JSON.parse(data) as Command[])
    return { commands, events: machine.apply(stamp, commands) }
  } catch (cause) {
    // The message names the index, because if every node stops here, an operator must recover from just before it.
    throw new Error(`entry ${index} cannot be applied: ${messageOf(cause)}`, { cause })
  }
}
