// Checks a definition against its schema, and turns the schema's findings into one error in plain words.
import type { z } from 'zod'
import { quote } from '../api/errors.js'
import { exceedsLimit } from '../api/protocol.js'
import { DefinitionError, type Path } from './definition-error.js'
import { unknownName } from './spelling.js'

const TYPE_NAMES: Record<string, string> = {
  object: 'a map',
  record: 'a map',
  array: 'a list',
  string: 'text',
  int: 'a whole number',
  number: 'a whole number',
  boolean: 'true or false',
}

const UNITS: Record<string, string> = { string: 'characters', array: 'entries' }

/**
 * Returns the parsed value, or throws the DefinitionError that best explains the failure. `keysAt` lists the keys that
 * are valid at a path.
 */
export function parseShape<T>(schema: z.ZodType<T>, value: unknown, keysAt: (path: Path) => string[]): T {
  const result = schema.safeParse(value, { reportInput: true })
  if (result.success) return result.data
  // A misspelt key also leaves the right one missing, and the misspelling is the cause.
  const { issues } = result.error
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0]
  const path = (issue?.path ?? []) as Path
  const code = issue && exceedsLimit(issue) ? 'LIMIT' : 'INVALID'
  switch (issue?.code) {
    case 'unrecognized_keys': {
      const [key = ''] = issue.keys
      throw new DefinitionError([...path, key], unknownName('key', key, keysAt(path)))
    }
    case 'invalid_value':
      throw new DefinitionError(path, unknownName('value', describe(issue.input), issue.values.map(String)))
    case 'too_small':
    case 'too_big':
      throw new DefinitionError(path, describeBound(issue), code)
    case 'invalid_key':
      throw new DefinitionError(path, issue.issues[0]?.message ?? issue.message, code)
    case 'invalid_type': {
      const expected = TYPE_NAMES[issue.expected] ?? issue.expected
      if (issue.input === undefined) throw new DefinitionError(path, `is missing; expected ${expected}`)
      // A schema's own message knows more than the type does.
      if (issue.message.startsWith('expected ')) throw new DefinitionError(path, issue.message)
      const found = typeof issue.input === 'string' ? quote(issue.input) : describe(issue.input)
      throw new DefinitionError(path, `expected ${expected}, found ${found}`)
    }
    default:
      throw new DefinitionError(path, issue?.message ?? 'is not valid', code)
  }
}

function describeBound(issue: z.core.$ZodIssueTooSmall | z.core.$ZodIssueTooBig): string {
  if (issue.origin === 'string' && !issue.message.startsWith('Too ')) return issue.message
  const bound = issue.code === 'too_small' ? `at least ${issue.minimum}` : `at most ${issue.maximum}`
  const unit = UNITS[issue.origin]
  return unit ? `expected ${bound} ${unit}` : `expected ${bound}, found ${describe(issue.input)}`
}

function describe(value: unknown): string {
  if (typeof value === 'string') return value
  if (value === null || value === undefined) return 'nothing'
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a map'
  return JSON.stringify(value)
}
