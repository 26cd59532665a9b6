// Between what is stored and the machine.
import { messageOf } from '../base/assert.js'
import { DamageError } from '../base/damage.js'
import type { Machine, Notice } from '../machine/machine.js'
import type { Entry } from '../raft/types.js'
import type { Command } from '../wire/commands.js'
import type { Checkpoint } from './ports.js'

export function verified(machine: Machine, { hash, index }: Pick<Checkpoint, 'hash' | 'index'>): Machine {
  const found = machine.store.hash()
  if (found !== hash) throw new DamageError(`the state at index ${index} has the hash ${found}, not ${hash}`)
  return machine
}

export function applyEntry(
  machine: Machine,
  { index, stamp, data }: Entry,
): { commands: Command[]; notices: Notice[] } {
  try {
    const commands = data === '' ? [] : (JSON.parse(data) as Command[])
    return { commands, notices: machine.apply(stamp, commands) }
  } catch (cause) {
    // If every node stops here, the way out is to recover from just before this entry.
    throw new Error(`entry ${index} cannot be applied: ${messageOf(cause)}`, { cause })
  }
}
