// Fits Petrel's state machine to the replica, which knows machines and commands only through an interface.
import type { Command } from '../api/commands.js'
import { StateHash } from '../machine/core/state-hash.js'
import { type ClientEvent, Machine } from '../machine/machine.js'
import type { Replica } from '../replica/replica.js'
import type { StateMachineType } from '../replica/state-machine.js'

/** The replica of a Petrel node. */
export type NodeReplica = Replica<Machine, Command, ClientEvent>

/**
 * Whether an unparsed frame or command holds a batch. The test avoids parsing, because its purpose is to put off the
 * cost of a batch under load. A user's text cannot match, because its quotes are escaped.
 */
export const holdsBatch = (json: string): boolean => /"operations"\s*:/.test(json)

export const MACHINE_TYPE: StateMachineType<Machine, Command> = {
  create: () => new Machine(),
  createHasher: () => new StateHash(),
  needsAdmission: holdsBatch,
  countOperations(commands) {
    let count = 0
    for (const command of commands) if ('operations' in command) count += command.operations.length
    return count
  },
  countWork(commands) {
    let work = 0
    for (const command of commands) {
      if (command.type !== 'renew') work += command.type === 'batch' ? command.operations.length : 1
    }
    return work
  },
  scopeOf: (machine, token) => machine.tokens.get(token)?.scope,
  commandFor(machine, change, members, token) {
    if (machine.settings.version < 2) return undefined
    const command = { type: 'record-member-change', version: 2, client: '', token, change: change.type } as const
    if (change.type === 'add')
      return { ...command, member: change.member.name, replaces: change.replaces === undefined ? undefined : true }
    const id = change.type === 'remove' ? change.member : change.to
    return { ...command, member: members.find((member) => member.id === id)?.name }
  },
}
