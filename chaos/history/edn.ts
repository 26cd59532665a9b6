import { z } from 'zod'
import { opened, type Operation } from './operation.js'

export const KEY_VALUE = 'key-value'

const PAIR = /:([\w-]+)\s+("(?:[^"\\]|\\.)*"|[^\s,"{}[\]]+)[\s,]*/gy
const STRING = /"(?:[^"\\]|\\.)*"/g

/** Detects the EDN format from a file's first line. A history that the chaos tool saved never begins like this. */
export const looksLikeEdn = (line: string): boolean => /^\s*(?:[;[(#]|\{\s*:)/.test(line)

const lineSchema = z.object({
  process: z.string(),
  type: z.enum(['invoke', 'ok', 'fail', 'info']),
  f: z.enum(['get', 'put', 'append']),
  key: z.string(),
  value: z.string().default(''),
})

/**
 * Reads a Jepsen key-value history, which has one flat EDN map on each line, in order of time. Line numbers serve as
 * the clock.
 */
export class EdnReader {
  readonly operations: Operation[] = []
  private readonly open = new Map<string, Operation>()

  add(line: string, at: number): void {
    const map = mapOn(line)
    // Jepsen's nemesis process makes no calls. Its lines record faults, often with nested values, so they are skipped.
    if (map === '' || /:process[\s,]+:nemesis(?![\w-])/.test(masked(map))) return
    const { process, type, f, key, value } = lineSchema.parse(parseMap(map))
    const operation = this.open.get(process)
    if (type === 'invoke') {
      if (operation) throw new Error(`process ${process} has a call open already`)
      const input: Operation['input'] = f === 'get' ? {} : { value }
      const begun = opened({ process, workload: KEY_VALUE, key, f, input }, at)
      this.open.set(process, begun)
      this.operations.push(begun)
      return
    }
    if (operation?.f !== f || operation.key !== key) throw new Error(`process ${process} has no such call open`)
    this.open.delete(process)
    operation.return = at
    operation.status = type === 'info' ? 'unknown' : type
    if (type === 'ok' && f === 'get') operation.output = { value }
  }
}

/**
 * Blanks out the strings in the text and keeps its length, so that the contents of a string are not taken for syntax.
 */
function masked(text: string): string {
  return text.replace(STRING, (string) => '_'.repeat(string.length))
}

/** Returns the map on a line, without its comment and without the brackets of a vector around the whole history. */
function mapOn(line: string): string {
  const [code = ''] = masked(line).split(';')
  const map = line.slice(0, code.length).trim().replace(/^\[/, '').replace(/\]$/, '').trim().replace(/\s*,$/, '')
  if (/\}[\s,]*\{[\s,]*:(?:process|type|f|index|time)\s/.test(masked(map)))
    throw new Error('expected one EDN map a line, and found several')
  return map
}

function whyNotFlat(map: string): string {
  const syntax = masked(map)
  if (syntax.startsWith('#')) return 'it has a # tag'
  if (!syntax.startsWith('{')) return 'it does not begin with {'
  if (syntax.includes('"')) return 'a string is not closed'
  if (!syntax.endsWith('}')) return 'it does not end with } on this line'
  const nested = /(:[\w-]+)\s+#?[[{(]/.exec(syntax)?.[1]
  return nested ? `the value of ${nested} is a collection` : 'it is not made of pairs of a :keyword and a value'
}

/** Parses a flat EDN map. Every value is returned as text, and keys whose value is `nil` are left out. */
function parseMap(line: string): Record<string, string> {
  const body = /^\s*\{\s*(.*)\}\s*$/.exec(line)?.[1]
  const pairs = [...(body ?? '').matchAll(PAIR)]
  if (pairs.map(([pair]) => pair).join('') !== body) throw new Error(`expected a flat EDN map, but ${whyNotFlat(line)}`)
  const textOf = (value: string): string => (value[0] === '"' ? String(JSON.parse(value)) : value.replace(/^:/, ''))
  return Object.fromEntries(
    pairs.flatMap(([, name = '', value = '']) => (value === 'nil' ? [] : [[name, textOf(value)]])),
  )
}
