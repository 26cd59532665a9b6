import { assert, present } from '../../src/base/assert.js'
import type { Disk, DiskWrite, SnapshotReader, StateRecord, StoredState } from '../../src/replica/ports.js'
import type { SimProcess } from './time.js'

/** What survives a crash. */
export class Platter {
  private state: Omit<StoredState, 'records'>
  private records: Map<string, string>
  private staged = new Map<string, string>()

  constructor({ records, ...state }: StoredState) {
    this.state = structuredClone(state)
    this.records = new Map(records)
  }

  /** Records come back in key order, as LevelDB's do, and not in the order they were made. */
  load(): StoredState {
    return { ...structuredClone(this.state), records: [...this.records].sort(([a], [b]) => (a < b ? -1 : 1)) }
  }

  write({ hardState, install, entries, checkpoint }: DiskWrite): void {
    const { state } = this
    state.hardState = hardState
    if (install) {
      const { index, term, stamp, membership } = install
      Object.assign(state, { checkpoint: install, base: { index, term, stamp, membership }, entries: [] })
      this.records = this.staged
      this.staged = new Map()
    }
    if (entries[0]) {
      const kept = entries[0].index - state.base.index - 1
      assert(kept >= 0 && kept <= state.entries.length, 'a write leaves no gap in the stored log')
      state.entries.splice(kept, Infinity, ...entries)
    }
    if (!checkpoint) return
    for (const [key, value] of checkpoint.changes) {
      if (value === null) this.records.delete(key)
      else this.records.set(key, value)
    }
    state.entries.splice(0, checkpoint.base.index - state.base.index)
    Object.assign(state, { checkpoint: checkpoint.at, base: checkpoint.base })
  }

  stage(records: StateRecord[], fresh: boolean): void {
    if (fresh) this.staged = new Map()
    for (const [key, value] of records) this.staged.set(key, value)
  }
}

export type DiskCall = { kind: 'write'; write: DiskWrite } | { kind: 'stage' | 'read' }

/** One process's use of a platter. A call that has not completed when the process dies leaves no trace. */
export class SimDisk implements Disk {
  /** Called as each call lands, before the process hears of it. */
  onLanded: ((call: DiskCall) => void) | undefined
  private readonly line: (() => void)[] = []
  private held = false
  private busy = false

  constructor(
    private readonly platter: Platter,
    private readonly process: SimProcess,
    private readonly latencyMs: () => number,
  ) {}

  write(write: DiskWrite): Promise<void> {
    return this.inLine({ kind: 'write', write }, () => this.platter.write(write))
  }

  stage(records: StateRecord[], fresh: boolean): Promise<void> {
    return this.inLine({ kind: 'stage' }, () => this.platter.stage(records, fresh))
  }

  openSnapshot(): Promise<SnapshotReader> {
    return this.inLine({ kind: 'read' }, () => {
      const { checkpoint, records } = this.platter.load()
      const next = (maxBytes: number): Promise<StateRecord[]> => {
        let bytes = 0
        const past = records.findIndex(([key, value]) => (bytes += key.length + value.length) >= maxBytes)
        return Promise.resolve(records.splice(0, past === -1 ? records.length : past + 1))
      }
      return { checkpoint, next, close: () => Promise.resolve() }
    })
  }

  /** Nothing completes until `release`. */
  hold(): void {
    this.held = true
  }

  release(): void {
    this.held = false
    this.next()
  }

  private inLine<T>(call: DiskCall, perform: () => T): Promise<T> {
    return new Promise((resolve) => {
      this.line.push(() => {
        const result = perform()
        this.onLanded?.(call)
        if (this.process.alive) resolve(result)
      })
      this.next()
    })
  }

  private next(): void {
    if (this.busy || this.held || this.line.length === 0) return
    this.busy = true
    this.process.input(this.latencyMs(), () => {
      this.busy = false
      if (!this.held) present(this.line.shift(), 'a call')()
      this.next()
    })
  }
}
