// Reads the values that a job leaves out because they are long and all the items of its task share them.
import { valuesOf } from '../../api/assemble.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Sections } from '../../api/lists.js'
import type { Assignment } from '../../api/views/workflows.js'
import { readItems } from '../pages.js'
import { isRetryable, type RetryingSubmitter } from './retrying-submitter.js'

type Values = Pick<Assignment, 'input' | 'output' | 'data'>

/** The values of this many fan-outs are kept. Those that were used longest ago are dropped first. */
const KEPT = 32
const RETRY_MS = 100

function freeze<T>(value: T): T {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(freeze)
  return value
}

/** Keeps one frozen copy of each fan-out's values, because copying them for each item would cost as much as reading them. */
export class SharedValues {
  private readonly byKey = new Map<string, Promise<Values>>()

  constructor(private readonly submitter: RetryingSubmitter) {}

  /** Returns the assignment with the values that it has left out. */
  async fillIn(assignment: Assignment): Promise<Assignment> {
    const { shared } = assignment
    if (!shared) return assignment
    const key = JSON.stringify([assignment.id[0], shared])
    const values = this.byKey.get(key) ?? this.read(assignment, shared)
    this.byKey.delete(key)
    this.byKey.set(key, values)
    for (const oldest of this.byKey.keys()) if (this.byKey.size > KEPT) this.byKey.delete(oldest)
    try {
      return { ...assignment, ...(await values) }
    } catch (error) {
      if (this.byKey.get(key) === values) this.byKey.delete(key)
      throw error
    }
  }

  private async read({ runId, id }: Assignment, shared: NonNullable<Assignment['shared']>): Promise<Values> {
    const run = await this.readRun(runId)
    if (run?.number !== id[0]) throw new PetrelError('NOT_FOUND', `the run ${quote(runId)} has been removed`)
    const pick = <T>(all: Record<string, T>, names: string[]): Record<string, T> =>
      Object.fromEntries(Object.entries(all).filter(([name]) => names.includes(name)))
    return freeze({ input: run.input, output: pick(run.output, shared.output), data: pick(run.data, shared.data) })
  }

  /** An outage must not use up an item's attempts, so the read is repeated until the cluster answers. */
  private async readRun(id: string): Promise<Sections['run']['head'] | undefined> {
    const { submitter } = this
    for (; ; await submitter.pause(RETRY_MS)) {
      try {
        const items = await readItems(submitter.context, { type: 'run', id }, { subject: 'work', section: 'head' })
        return valuesOf<Sections['run'], 'head'>(items, 'head')[0]
      } catch (error) {
        if (submitter.stopping || !isRetryable(error)) throw error
      }
    }
  }
}
