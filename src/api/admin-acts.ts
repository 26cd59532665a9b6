// Says which operations are administrative acts, and what history keeps of each. Both follow from the operations'
// definitions, so a new operation is recorded unless its definition says otherwise.
import { definitionOf, type OperationType } from './operations.js'
import { adminOnly } from './scope-rules.js'

/**
 * The only fields of an operation that are recorded. Any other may hold a secret, such as a token's digest or a
 * worker's identity, or a user's data, such as a run's input.
 */
const RECORDED_FIELDS = new Set(
  `after as by catchUp cause channel cron every fence force group id ids incident limits most ms name nameOrId
   olderThanMs overlap params pattern qualities quota run scope settings status task timezone to update version
   workflow`.split(/\s+/),
)

/** A longer field is left out, so that one act cannot fill the history. */
const MAX_FIELD_LENGTH = 8192

/** An operation that needs a lease is always a client's own work. */
export function isAdminAct(type: OperationType): boolean {
  const { needsLease, history } = definitionOf(type)
  return !needsLease && history !== 'never'
}

/** The operation that history names for each change of members, which is not an operation of the log. */
export const MEMBER_ACTS = { add: 'add-member', remove: 'remove-member', transfer: 'transfer-leadership' } as const

/** Whether a client's token cannot make the act. */
export function needsAdmin(operation: string): boolean {
  if (Object.values<string>(MEMBER_ACTS).includes(operation)) return true
  return definitionOf(operation as OperationType).scope === adminOnly
}

export function recordedFieldsOf(operation: object): Record<string, unknown> {
  const isRecorded = ([field, value]: [string, unknown]): boolean =>
    RECORDED_FIELDS.has(field) && value !== undefined && JSON.stringify(value).length <= MAX_FIELD_LENGTH
  return Object.fromEntries(Object.entries(operation).filter(isRecorded))
}

/** The command that puts a change of members into history. It changes no state. */
export interface MemberAct {
  type: 'record-member-change'
  change: keyof typeof MEMBER_ACTS
  /** The name of the member that was added or removed, or that was asked to lead. */
  member?: string
  replaces?: true
}
