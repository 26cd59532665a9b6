import type { LongOperation } from '../../api/shorthand.js'
import { isEmpty } from '../../base/collections.js'
import type { Messaging } from '../messaging/messaging.js'
import { digestOf } from '../sessions/protocol-table.js'
import type { SessionTable } from '../sessions/session-table.js'
import type { MemoryBudget } from './budget.js'
import { storedProtocolBytes } from './protocol-sizes.js'
import { participantBytes, quotaBytes, SESSION_BYTES, variantBytes } from './session-sizes.js'
import { jsonBytes, textBytes } from './sizing.js'

/**
 * Throws LIMIT if the budget has no room for what an operation on sessions or tokens would add. Requests, messages,
 * groups and runs are checked where they are made, since only there is it known what they need.
 */
export function checkMemory(
  memory: MemoryBudget,
  sessionTable: SessionTable,
  messaging: Messaging,
  operation: LongOperation,
): void {
  if (!memory.isEnforced) return
  switch (operation.type) {
    case 'create':
    case 'update-session': {
      const { session, definition } = operation
      // Creating a session that exists already adds nothing, and an update checks what it adds once it knows that.
      if (sessionTable.get(session)) return
      const protocol = sessionTable.protocols.has(digestOf(definition)) ? 0 : storedProtocolBytes(definition)
      return memory.checkNewWork(SESSION_BYTES + textBytes(session) + protocol)
    }
    case 'enroll': {
      const session = sessionTable.get(operation.session)
      if (!session) return
      const inChannels = messaging.views.bytesToEnrol(session)
      if (inChannels > 0) memory.checkNewWork(inChannels)
      const own = participantBytes(session.protocol, session.name, operation.name, operation.role)
      return memory.checkConsumer('participants', own + inChannels)
    }
    case 'set': {
      const session = sessionTable.get(operation.session)
      // Setting the limit of a recipe that nobody uses creates a session, which stays until its limit is reset.
      if (!session) return memory.checkGrowth(SESSION_BYTES)
      const isReset = Object.values(operation.params).every((value) => value === null)
      if (isEmpty(session.row.overrides) && !isReset) memory.checkChange(variantBytes(session.protocol))
      return
    }
    case 'pause-rate':
      if (!sessionTable.get(`rate/${operation.name}`)) memory.checkNewWork(SESSION_BYTES + textBytes(operation.name))
      return
    case 'set-quota': {
      // Quotas may pass the budget as tokens do, so that an operator can bound the queues of a full cluster.
      const bytes = quotaBytes(operation.pattern)
      if (sessionTable.quotaTable.get(operation.pattern) || memory.admitsConsumer('settings', bytes)) return
      return memory.checkGrowth(bytes)
    }
    case 'create-token':
      // Tokens may pass the budget, so that an operator can create one in a full cluster. They still have a bound,
      // because the 10,000 tokens that are allowed could take more than a small heap.
      if (!memory.admitsConsumer('settings', jsonBytes(operation))) memory.checkGrowth(jsonBytes(operation))
      return
    default:
      return
  }
}
