// Every node parses every operation, at a cost that follows its length, so the two commonest requests have short forms.
import type { Operation, OperationOf } from './operations.js'

export type LongOperation = Exclude<Operation, { type: 'fire' | 'lock' }>

export function toShorthand(operation: Operation): Operation {
  if (operation.type !== 'request') return operation
  const { targets, mode, fire, label, owner, adopt } = operation
  const target = targets[0]
  if (!target || targets.length > 1 || mode !== 'wait' || (label ?? owner ?? adopt) !== undefined) return operation
  if ((operation.fair ?? operation.priority ?? operation.supersede ?? operation.value) !== undefined) return operation
  if ('recipe' in target) {
    const plain = target.recipe === 'lock' && target.action === 'lock' && (target.params ?? target.count) === undefined
    return plain && !fire ? { type: 'lock', name: target.name } : operation
  }
  return fire && !target.participant ? { type: 'fire', session: target.session, action: target.action } : operation
}

export function expand(short: OperationOf<'fire' | 'lock'>): OperationOf<'request'> {
  return short.type === 'fire'
    ? { type: 'request', targets: [{ session: short.session, action: short.action }], mode: 'wait', fire: true }
    : { type: 'request', targets: [{ recipe: 'lock', name: short.name, action: 'lock' }], mode: 'wait', fire: false }
}
