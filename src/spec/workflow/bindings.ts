import { getOrAdd } from '../../base/collections.js'
import { isMap } from '../values.js'
import { EvaluationError } from './numbers.js'

/**
 * The most steps that one condition may take, or all the computed names of one task together. A step is about the cost
 * of comparing two numbers, and the bound allows three searches of the longest list that a value can hold. Replicas
 * must agree on how steps are counted, so a change needs a new cluster version.
 */
const MAX_EVALUATION_STEPS = 500_000

/** A value of more characters than this is kept in `BindingSource.shared`. */
export const MIN_SHARED_LENGTH = 1024

/** A formula gives an expression's value for one run. It throws INVALID if the run's values do not allow that. */
export type Formula<T> = (bindings: Bindings) => T

/** Supplies the values of one run. */
export interface BindingSource {
  /** Returns the JSON of a task's output if the task is done. Without a task, it returns the JSON of the input. */
  textOf(task: string | undefined): string | undefined
  isSkipped(task: string): boolean
  /** Whether it is still undecided if the task will run or be skipped. */
  isWaiting(task: string): boolean
  /** The JSON of an item's element, and the item's index, if the expression is evaluated for an item of `forEach`. */
  item?: { element: string; index: number }
  /** Keeps the long values that the items of one task share, so that they are not parsed again for each item. */
  shared?: Map<string | undefined, unknown>
}

/** Gives expressions the values of a run, and counts the work of evaluating them. Each value is parsed at most once. */
export class Bindings {
  private readonly parsed = new Map<string | undefined, unknown>()
  private element: unknown
  private evaluationSteps = 0
  private parsedCharacters = 0

  /** The cluster version decides the rules by which expressions are evaluated. */
  constructor(
    readonly clusterVersion: number,
    readonly source: BindingSource,
  ) {}

  get(task?: string): unknown {
    const text = this.parsed.has(task) ? undefined : this.source.textOf(task)
    const { shared } = this.source
    // Parsing a shared value is not counted, because a replica that has restarted does it again and the others do not.
    if (shared && text !== undefined && text.length > MIN_SHARED_LENGTH)
      return getOrAdd(shared, task, () => toCel(JSON.parse(text)))
    if (text !== undefined) this.parsed.set(task, this.parse(text))
    return this.parsed.get(task)
  }

  /** Returns the value of `input`, `item` or `index`. */
  variable(name: string): unknown {
    const { item } = this.source
    if (!item || name === 'input') return this.get()
    return name === 'index' ? BigInt(item.index) : (this.element ??= this.parse(item.element))
  }

  /** Counts steps that an evaluation is about to take, and throws if they would bring it over the bound. */
  spend(steps: number): void {
    this.evaluationSteps += steps
    if (this.evaluationSteps > MAX_EVALUATION_STEPS)
      throw new EvaluationError(
        `it takes more than ${MAX_EVALUATION_STEPS} steps; do long searches in a task, and test that task's output`,
      )
  }

  /**
   * Returns the steps taken since the last call, and gives the next evaluation the whole bound again. Parsing takes one
   * step for each character. Parsing does not count towards the bound, because the size of a run already limits it.
   */
  takeSteps(): number {
    const steps = Math.min(this.evaluationSteps, MAX_EVALUATION_STEPS) + this.parsedCharacters
    this.evaluationSteps = this.parsedCharacters = 0
    return steps
  }

  private parse(text: string): unknown {
    this.parsedCharacters += text.length
    return toCel(JSON.parse(text))
  }
}

/** Objects become Maps, because a Map has no inherited keys that an expression could find. */
function toCel(value: unknown): unknown {
  if (Number.isSafeInteger(value)) return BigInt(value as number)
  if (Array.isArray(value)) return value.map(toCel)
  return isMap(value) ? new Map(Object.entries(value).map(([key, item]) => [key, toCel(item)])) : value
}
