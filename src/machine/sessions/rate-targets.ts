import type { Target } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { checkIsRate } from './rates.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

const invalid = (message: string): PetrelError => new PetrelError('INVALID', message)

/**
 * Checks what is particular to a request for a rate. A session that was made by a pause or by `session set` has no
 * params of its own, and takes those of its first request.
 */
export function prepareRate(
  sessionTable: SessionTable,
  session: Session,
  { name, action, params = {}, count = 1 }: Extract<Target, { recipe: string }>,
): void {
  checkIsRate(session)
  const { row } = session
  if (action !== 'spend') throw invalid(`a rate has only the action "spend", and not ${quote(action)}`)
  if (params.limit === 0) throw invalid(`the rate ${quote(name)} needs a limit of at least 1`)
  const known = 'recipe' in row.source ? row.source.params : {}
  const source = { ...row.source, recipe: 'rate', params: { ...params, ...known } } as const
  const isFirst = Object.keys(params).some((param) => !Object.hasOwn(known, param))
  const protocol = isFirst ? sessionTable.protocols.compile(source, row.overrides) : session.protocol
  // A higher cost may wait if an operator has set the limit, because the operator may raise the limit again.
  const limit = Number(protocol.definition.params?.limit)
  if (count > limit && !Object.hasOwn(row.overrides, 'limit'))
    throw invalid(`the rate ${quote(name)} has a limit of ${limit}, so it can never grant a cost of ${count}`)
  if (!isFirst) return
  row.source = source
  sessionTable.replaceProtocol(session, protocol)
}
