import type { z } from 'zod'
import { quote } from '../api/errors.js'
import { exceedsLimit } from '../api/protocol.js'

export type Path = (string | number)[]

/** Something wrong at one spot of a definition. Whoever has its text adds the file and line. */
export class DefinitionError extends Error {
  constructor(
    readonly path: Path,
    message: string,
    readonly code: 'INVALID' | 'LIMIT' = 'INVALID',
  ) {
    super(message)
  }
}

const ACCENTS_DIFFER =
  'one that looks the same is declared with its accents encoded differently (composed or decomposed); copy that one'

const NAMES_LISTED = 8
const LETTERS_COMPARED = 64
/** Preparing one candidate takes about as long as comparing this many pairs of letters. */
const COMPARISONS_PER_CANDIDATE = 32

let letterComparisons = 0

/**
 * Returns how many pairs of letters this process has compared for spelling hints. The machine reads the count before
 * and after each operation and charges the difference to its work limit, wherever the operation made the hint.
 */
export const countLetterComparisons = (): number => letterComparisons

export function unknownName(kind: string, name: string, known: Iterable<string>): string {
  const candidates = [...known]
  letterComparisons += candidates.length * COMPARISONS_PER_CANDIDATE
  const normalized = name.normalize()
  if (candidates.some((candidate) => candidate.normalize() === normalized)) {
    return `unknown ${kind} ${quote(name)}; ${ACCENTS_DIFFER}`
  }
  const [nearest] = candidates
    .map((candidate) => ({ candidate, distance: editDistance(name, candidate) }))
    .sort((a, b) => a.distance - b.distance)
  if (!nearest) return `unknown ${kind} ${quote(name)}; none is declared`
  const close = nearest.distance <= Math.max(2, name.length / 2) && nearest.distance < name.length
  const hint =
    close || candidates.length === 1 || candidates.length > NAMES_LISTED
      ? `did you mean ${quote(nearest.candidate)}?`
      : `the nearest is ${quote(nearest.candidate)}, of ${candidates.map(quote).join(', ')}`
  return `unknown ${kind} ${quote(name)}; ${hint}`
}

function editDistance(first: string, second: string): number {
  const [a = '', b = ''] = [first, second].map((text) => text.slice(0, LETTERS_COMPARED).toLowerCase())
  letterComparisons += a.length * b.length
  let row = Array.from({ length: b.length + 1 }, (_, column) => column)
  for (let i = 1; i <= a.length; i++) {
    const next = [i]
    for (let j = 1; j <= b.length; j++) {
      const replace = (row[j - 1] ?? 0) + Number(a[i - 1] !== b[j - 1])
      next.push(Math.min(replace, (row[j] ?? 0) + 1, (next[j - 1] ?? 0) + 1))
    }
    row = next
  }
  return row[b.length] ?? 0
}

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

/** Parses, or throws the problem that best explains the failure. `keysAt` lists the keys valid at a path. */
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
