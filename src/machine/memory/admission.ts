import { isEmpty } from '../../base/collections.js'
import type { LongOperation } from '../../wire/shorthand.js'
import type { Mail } from '../mail.js'
import type { Directory } from '../sessions/directory.js'
import { digestOf } from '../sessions/protocols.js'
import type { MemoryBudget } from './budget.js'
import { storedProtocolBytes } from './protocol-sizes.js'
import { participantBytes, SESSION_BYTES, variantBytes } from './session-sizes.js'
import { jsonBytes, textBytes } from './sizing.js'

interface Parts {
  memory: MemoryBudget
  directory: Directory
  mail: Mail
}

/**
 * Throws LIMIT if the budget has no room for what an operation on sessions or tokens would add. Requests, messages,
 * groups and runs are checked where they are made, since only there is it known what they need.
 */
export function checkMemory({ memory, directory, mail }: Parts, operation: LongOperation): void {
  if (!memory.isEnforced) return
  switch (operation.type) {
    case 'create': {
      const { session, definition } = operation
      // Creating it again changes nothing.
      if (directory.get(session)) return
      const protocol = directory.protocols.has(digestOf(definition)) ? 0 : storedProtocolBytes(definition)
      return memory.checkNewWork(SESSION_BYTES + textBytes(session) + protocol)
    }
    case 'enroll': {
      const session = directory.get(operation.session)
      if (!session) return
      const inChannels = mail.channels.bytesToWelcome(session)
      if (inChannels > 0) memory.checkNewWork(inChannels)
      const own = participantBytes(session.protocol, session.name, operation.name, operation.role)
      return memory.checkConsumer('participants', own + inChannels)
    }
    case 'set': {
      const session = directory.get(operation.session)
      // Setting the limit of a recipe that nobody uses makes a session, which stays.
      if (!session) return memory.checkGrowth(SESSION_BYTES)
      const isReset = Object.values(operation.params).every((value) => value === null)
      if (isEmpty(session.row.overrides) && !isReset) memory.checkChange(variantBytes(session.protocol))
      return
    }
    case 'create-token':
      // An operator can always make a token, but the 10,000 that are allowed could take more than a small heap.
      if (!memory.admitsConsumer('settings', jsonBytes(operation))) memory.checkGrowth(jsonBytes(operation))
      return
    default:
      return
  }
}
