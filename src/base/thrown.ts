// Turns whatever was thrown into text that says what went wrong. JavaScript can throw any value.

/** The most errors that one description covers. Causes may form a cycle, and an aggregate may hold thousands. */
const MOST_ERRORS = 16
const MOST_OF_AN_AGGREGATE = 5

/** An error from another realm, as `vm` and some test runners make, is no instance of this realm's `Error`. */
const isError = (thrown: unknown): thrown is Error =>
  thrown instanceof Error || Object.prototype.toString.call(thrown) === '[object Error]'

function describeValue(value: unknown): string {
  if (value === '') return 'an empty string was thrown'
  if (typeof value === 'function') return `the function ${value.name} was thrown`
  if (typeof value !== 'object' || value === null) return String(value)
  const { message, status, constructor } = value as {
    message?: unknown
    status?: unknown
    constructor?: { name: string }
  }
  let json: string | undefined
  try {
    json = JSON.stringify(value)
  } catch {
    // The object has a cycle or a bigint, so it is described by its message or its class.
  }
  if (json !== undefined && json !== '{}') return json
  if (typeof message === 'string' && message !== '') return message
  const detail = typeof status === 'number' ? ` with status ${status}` : ''
  return `an object of class ${constructor?.name ?? 'Object'}${detail} was thrown`
}

function describe(thrown: unknown, withCauses: boolean, seen: Set<unknown>): string {
  if (!isError(thrown)) return describeValue(thrown)
  if (seen.has(thrown) || seen.size >= MOST_ERRORS) return ''
  seen.add(thrown)
  const { code, errors, cause } = thrown as Error & { code?: unknown; errors?: unknown }
  const message = typeof thrown.message === 'string' ? thrown.message : describeValue(thrown.message)
  const isBlank = message.trim() === ''
  const members = Array.isArray(errors) && (isBlank || thrown.name === 'AggregateError') ? (errors as unknown[]) : []
  const listed = new Set(members.slice(0, MOST_OF_AN_AGGREGATE).map((member) => describe(member, withCauses, seen)))
  if (members.length > MOST_OF_AN_AGGREGATE) listed.add(`and ${members.length - MOST_OF_AN_AGGREGATE} more`)
  const details = [[...listed].filter(Boolean).join('; ')]
  if (cause != null && (withCauses || isBlank)) details.push(describe(cause, withCauses, seen))
  // A wrapping error often repeats the message of its cause.
  const added = details.filter((detail) => detail !== '' && !message.endsWith(`: ${detail}`) && detail !== message)
  if (!isBlank) return [message, ...added].join(': ')
  if (added.length > 0) return added.join(': ')
  const name = thrown.name === 'Error' ? thrown.constructor.name || thrown.name : thrown.name
  return typeof code === 'string' || typeof code === 'number' ? `${name} ${code}` : `${name} with no message`
}

/** Never throws, and never gives an empty text. `withCauses` adds the chain of causes to a message that is not empty. */
export function describeThrown(thrown: unknown, { withCauses }: { withCauses: boolean }): string {
  try {
    return describe(thrown, withCauses, new Set())
  } catch {
    return 'a value was thrown whose properties cannot be read'
  }
}
