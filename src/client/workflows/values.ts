import { toJson } from '../../api/bodies.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { TaskInput } from '../../api/views/workflows.js'
import type { Writes } from '../../api/workflow-operations.js'
import type { DataObject } from './handlers.js'

/** Encodes a workflow's value as JSON. `undefined` is stored as null. */
export const encodeValue = (value: unknown, subject: string): string =>
  toJson(value ?? null, subject, LIMITS.valueBytes)

/** The data objects of one attempt, with the values that the attempt has set and that are not yet stored. */
export class DataDraft {
  readonly objects: Record<string, DataObject>
  private readonly written = new Map<string, string>()
  private sealed = false

  /** `logged` is given for a transaction's commit, and holds the writes that were stored with the attempt's result. */
  constructor({ task, data, writes }: TaskInput, logged: Writes = []) {
    for (const { name, value } of logged) this.written.set(name, value)
    const objects = Object.entries(data).map(([name, { version, value }]): [string, DataObject] => {
      const get = (): unknown => {
        const text = this.written.get(name)
        return text === undefined ? structuredClone(value) : JSON.parse(text)
      }
      const set = (next: unknown): void => {
        if (!writes.includes(name))
          throw new PetrelError('FORBIDDEN', `${quote(task)} only reads ${quote(name)}; name it under writes`)
        if (this.sealed) throw new PetrelError('CLOSED', `${quote(name)} was set after its task had given its result`)
        this.written.set(name, encodeValue(next, `the data object ${quote(name)}`))
      }
      return [name, { version: version + Number(this.written.has(name)), get, set }]
    })
    this.objects = Object.fromEntries(objects)
  }

  get writes(): Writes | undefined {
    return this.written.size === 0 ? undefined : [...this.written].map(([name, value]) => ({ name, value }))
  }

  seal(): void {
    this.sealed = true
  }
}
