import { z } from 'zod'
import { opened, type Operation } from './operation.js'

export const KEY_VALUE = 'key-value'

const PAIR = /:([\w-]+)\s+("(?:[^"\\]|\\.)*"|[^\s,"{}[\]]+)[\s,]*/gy

const lineSchema = z.object({
  process: z.string(),
  type: z.enum(['invoke', 'ok', 'fail', 'info']),
  f: z.enum(['get', 'put', 'append']),
  key: z.string(),
  value: z.string().default(''),
})

/** Reads a Jepsen key-value history: one flat EDN map a line, in order of time. Line numbers serve as the clock. */
export class EdnReader {
  readonly operations: Operation[] = []
  private readonly open = new Map<string, Operation>()

  add(line: string, at: number): void {
    const { process, type, f, key, value } = lineSchema.parse(parseMap(line))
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

/** Every value as text. `nil` is left out. */
function parseMap(line: string): Record<string, string> {
  const body = /^\s*\{\s*(.*)\}\s*$/.exec(line)?.[1]
  const pairs = [...(body ?? '').matchAll(PAIR)]
  if (pairs.map(([pair]) => pair).join('') !== body) throw new Error('expected a flat EDN map')
  const textOf = (value: string): string => (value[0] === '"' ? String(JSON.parse(value)) : value.replace(/^:/, ''))
  return Object.fromEntries(
    pairs.flatMap(([, name = '', value = '']) => (value === 'nil' ? [] : [[name, textOf(value)]])),
  )
}
