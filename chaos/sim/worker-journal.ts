import { PetrelError } from '../../src/api/errors.js'
import type { Entry, Journal } from '../../src/client/workflows/journal.js'
import type { SimProcess } from './event-loop.js'

const SYNC_MS = 1

/**
 * Simulates a workflow worker's journal, which outlasts the worker's process. A write that is in flight at a crash is
 * lost.
 */
export class JournalFolder {
  private readonly records = new Map<string, string>()
  private owner: SimProcess | undefined

  constructor(private readonly identity: string) {}

  open(process: SimProcess): Journal {
    if (this.owner?.alive) throw new PetrelError('INVALID', 'the journal is in use by another worker')
    this.owner = process
    let open = true
    const write = ({ id }: Entry, text?: string): Promise<void> =>
      new Promise((resolve, reject) => {
        process.after(SYNC_MS, () => {
          if (!open) return reject(new Error('the journal is closed'))
          if (text === undefined) this.records.delete(id.join())
          else this.records.set(id.join(), text)
          resolve()
        })
      })
    return {
      identity: this.identity,
      entries: [...this.records.values()].map((text) => JSON.parse(text) as Entry),
      damage: [],
      save: (entry) => write(entry, JSON.stringify(entry)),
      remove: (entry) => write(entry),
      close: () => {
        open = false
        this.owner = undefined
        return Promise.resolve()
      },
    }
  }
}
