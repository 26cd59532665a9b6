import { isMap } from '../definition.js'

/** Where the facts of one run come from. */
export interface BindingSource {
  /** The JSON of a task's output if it is done, and for no task the input. */
  textOf(task: string | undefined): string | undefined
  isSkipped(task: string): boolean
  /** Whether it is still open if the task will run or be skipped. */
  isWaiting(task: string): boolean
}

/** A run's values as expressions see them. Each is parsed when it is first read, and once. */
export class Bindings {
  private readonly parsed = new Map<string | undefined, unknown>()

  /** The cluster version decides the rules by which expressions are evaluated. */
  constructor(
    readonly clusterVersion: number,
    readonly source: BindingSource,
  ) {}

  get(task?: string): unknown {
    const text = this.parsed.has(task) ? undefined : this.source.textOf(task)
    if (text !== undefined) this.parsed.set(task, toCel(JSON.parse(text)))
    return this.parsed.get(task)
  }
}

/** A Map has no inherited keys for an expression to find. */
function toCel(value: unknown): unknown {
  if (Number.isSafeInteger(value)) return BigInt(value as number)
  if (Array.isArray(value)) return value.map(toCel)
  return isMap(value) ? new Map(Object.entries(value).map(([key, item]) => [key, toCel(item)])) : value
}
