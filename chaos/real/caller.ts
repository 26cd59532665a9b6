import { type Client, PetrelError, type Protocol } from '../../src/client/index.js'
import type { HistoryEvent } from '../history/events.js'
import type { Fields } from '../history/operation.js'

/** The destination to which one client process writes its part of the history. */
export interface HistorySink {
  process: string
  now(): number
  nextId(): string
  /** Writes synchronously, because the process may be killed at any moment and the event must not be lost. */
  write(event: HistoryEvent): void
}

/** Makes the calls of one workload, and records each call and its result in the history. */
export class Caller {
  private readonly created = new Set<string>()

  constructor(
    private readonly client: Client,
    private readonly workload: string,
    private readonly sink: HistorySink,
  ) {}

  now(): number {
    return this.sink.now()
  }

  /** Resolves to the call's output, or to undefined if the call failed with a PetrelError. */
  async call(
    key: string,
    f: string,
    input: Fields,
    make: (id: string) => Promise<Fields>,
  ): Promise<Fields | undefined> {
    const { sink, workload } = this
    const id = sink.nextId()
    sink.write({ type: 'invoke', id, at: this.now(), process: sink.process, workload, key, f, input })
    try {
      const output = await make(id)
      sink.write({ type: 'ok', id, at: this.now(), output })
      return output
    } catch (error) {
      if (!(error instanceof PetrelError)) throw error
      sink.write({ type: 'error', id, at: this.now(), code: error.code, message: error.message })
      return undefined
    }
  }

  note(id: string, output: Fields): void {
    this.sink.write({ type: 'note', id, output })
  }

  ensureSession(key: string, protocol: Protocol): Promise<boolean> {
    return this.ensure(key, () => this.client.createSession(key, protocol, { force: true }))
  }

  /**
   * Calls `create` unless an earlier call has succeeded for this key. Resolves to whether the key is known to exist.
   */
  async ensure(key: string, create: () => Promise<unknown>): Promise<boolean> {
    if (!this.created.has(key) && (await this.call(key, 'create', {}, () => create().then(() => ({})))))
      this.created.add(key)
    return this.created.has(key)
  }
}
