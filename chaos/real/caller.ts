import { type Client, PetrelError, type Protocol } from '../../src/client/index.js'
import type { HistoryEvent } from '../history/events.js'
import type { Fields } from '../history/operation.js'

/** Where one client process records. */
export interface Journal {
  process: string
  now(): number
  nextId(): string
  /** Returns once the event has left the process, which may be killed at any moment. */
  write(event: HistoryEvent): void
}

/** Makes one workload's calls, and records them. */
export class Caller {
  private readonly created = new Set<string>()

  constructor(
    private readonly client: Client,
    private readonly workload: string,
    private readonly journal: Journal,
  ) {}

  now(): number {
    return this.journal.now()
  }

  /** Resolves to the call's output, or to undefined if the library refused it. */
  async call(
    key: string,
    f: string,
    input: Fields,
    make: (id: string) => Promise<Fields>,
  ): Promise<Fields | undefined> {
    const { journal, workload } = this
    const id = journal.nextId()
    journal.write({ type: 'invoke', id, at: this.now(), process: journal.process, workload, key, f, input })
    try {
      const output = await make(id)
      journal.write({ type: 'ok', id, at: this.now(), output })
      return output
    } catch (error) {
      if (!(error instanceof PetrelError)) throw error
      journal.write({ type: 'error', id, at: this.now(), code: error.code, message: error.message })
      return undefined
    }
  }

  note(id: string, output: Fields): void {
    this.journal.write({ type: 'note', id, output })
  }

  ensureSession(key: string, protocol: Protocol): Promise<boolean> {
    return this.ensure(key, () => this.client.createSession(key, protocol, { force: true }))
  }

  /** Whether it is known to exist. */
  async ensure(key: string, create: () => Promise<unknown>): Promise<boolean> {
    if (!this.created.has(key) && (await this.call(key, 'create', {}, () => create().then(() => ({})))))
      this.created.add(key)
    return this.created.has(key)
  }
}
