import { isDeepStrictEqual } from 'node:util'
import type { Disk, DiskWrite, SnapshotReader, StateRecord, StoredState } from '../../src/replica/interfaces.js'
import { Evidence } from '../../src/replica/rollback/evidence.js'
import { bootstrapStorage, recover } from '../../src/storage/recovery.js'
import { DiskModel } from './disk-model.js'
import type { SimProcess } from './event-loop.js'
import { SimStorageBackend, SimIoError, type SyncPolicy } from './storage-backend.js'
import { check } from './violation.js'

export type DiskCall = { kind: 'write'; write: DiskWrite } | { kind: 'stage' | 'read' }

/** A fault that affects a disk's syncs. Its callback runs each time that a sync is affected. */
export type DiskFault = { tookEffect: () => void } & (
  | { kind: 'slow'; byMs: number }
  // A stalled sync waits until the fault is repaired or the process is restarted.
  | { kind: 'stalled' }
  // A single sync fails. Later syncs succeed, as they may on a real disk.
  | { kind: 'failing' }
)

/** Aborts a node's startup recovery at one of its syncs. The next recovery begins at once. */
export interface Interruption {
  shouldAbort(): boolean
  /** Runs between the aborted recovery and the next one, for example to cut the power. */
  afterAbort(): void
}

/** The timing that a simulated disk takes from its node, and the events that it reports. */
export interface SimDiskContext {
  latencyMs(): number
  isQuick(): boolean
  /** Reports that a sync has begun, which means that a power cut now has something to lose. */
  syncing(): void
  written(write: DiskWrite): void
}

interface Opened {
  stored: StoredState
  disk: Disk
  evidence: Evidence
}

/**
 * A node's write-ahead log has this size times the node's id. Logs this small fill up often, and at different moments
 * on each node.
 */
const WAL_BYTES = 1500

const ioError = (): SimIoError => new SimIoError('input/output error')

/**
 * A node's storage across all its restarts. The real storage code runs on a simulated backend, and a reference model
 * records the writes that the code has confirmed, so that each restart can be checked against it.
 */
export class SimDisk {
  readonly backend = new SimStorageBackend()
  confirmed: DiskModel
  /** This hook runs when a disk call completes, before the process learns of the result. */
  onLanded: ((call: DiskCall) => void) | undefined
  interruption: Interruption | undefined
  /** True if synced data has been damaged, and no restart has yet shown that nothing was lost. */
  harmed = false
  /** True if the storage has been restored from an old copy, so that a restart finds less than was confirmed. */
  private rolledBack = false
  private readonly faults = new Set<DiskFault>()
  private unconfirmed: DiskWrite | undefined
  private stalledSyncs: (() => void)[] = []
  private endHold: (() => void) | undefined
  private readonly founded: Promise<void>

  constructor(
    id: number,
    state: StoredState,
    private readonly context: SimDiskContext,
  ) {
    this.confirmed = new DiskModel(state)
    const media = this.backend.open({ alive: () => true, sync: (done) => done() })
    this.founded = bootstrapStorage(media, { cluster: 'simulated', id, name: `n${id}` }, state, WAL_BYTES * id)
  }

  /** Injects a fault until the returned function is called, independently of any other faults on this disk. */
  inject(fault: DiskFault): () => void {
    this.faults.add(fault)
    return () => {
      this.faults.delete(fault)
      for (const retry of this.stalledSyncs.splice(0)) retry()
    }
  }

  /** Blocks every sync until `release` is called or the process is restarted. */
  hold(): void {
    this.release()
    this.endHold = this.inject({ kind: 'stalled', tookEffect: () => undefined })
  }

  release(): void {
    this.endHold?.()
  }

  /** Marks the disk as damaged, and returns the backend so that the caller can damage it. */
  harm(): SimStorageBackend {
    this.harmed = true
    return this.backend
  }

  /**
   * Returns a function that restores the storage to its current contents. Call that function only while the node is
   * down.
   */
  copy(): () => void {
    const copy = this.backend.copy()
    return () => {
      this.rolledBack = true
      this.harm().replaceWith(copy)
    }
  }

  /** Runs the real recovery code for a new process. Recovery takes no simulated time. */
  async open(process: SimProcess, random = (): number => 0): Promise<Opened> {
    await this.founded
    this.onLanded = undefined
    this.stalledSyncs = []
    for (const fault of this.faults) if (fault.kind === 'stalled') this.faults.delete(fault)
    const opened = await this.recover(process, random)
    return { ...opened, disk: this.watch(opened.disk, process) }
  }

  /** Checks that recovery found every confirmed write. Call this once the node has accepted the recovered state. */
  started(stored: StoredState): void {
    if (this.rolledBack) return
    const isFound = (): boolean => isDeepStrictEqual(stored, this.confirmed.load())
    if (this.unconfirmed && !isFound()) this.confirmed.write(this.unconfirmed)
    check(isFound(), 'a restart finds every confirmed write, and all or none of the one in flight')
    this.unconfirmed = undefined
    this.harmed = false
  }

  private async recover(process: SimProcess, random: () => number): Promise<Opened> {
    const { interruption } = this
    let serving = false
    const policy: SyncPolicy = {
      alive: () => process.alive,
      sync: (done) => (serving ? this.sync(process, done) : done(interruption?.shouldAbort() ? ioError() : undefined)),
      isQuick: () => this.faults.size === 0 && this.context.isQuick(),
    }
    try {
      const records: StateRecord[] = []
      const media = this.backend.open(policy)
      const { stored, disk, writes } = await recover(media, (some) => records.push(...some))
      const evidence = await Evidence.open(await media.openFile('evidence'), writes, random)
      serving = true
      this.interruption = undefined
      return { stored: { ...stored, records }, disk, evidence }
    } catch (error) {
      if (!(error instanceof SimIoError)) throw error
      interruption?.afterAbort()
      return this.recover(process, random)
    }
  }

  private sync(process: SimProcess, done: (error?: SimIoError) => void): void {
    const meet = (kind: DiskFault['kind']): DiskFault | undefined => {
      const fault = [...this.faults].find((one) => one.kind === kind)
      fault?.tookEffect()
      return fault
    }
    const complete = (): void => {
      if (meet('stalled')) return void this.stalledSyncs.push(() => process.input(0, complete))
      const failing = meet('failing')
      if (failing) this.faults.delete(failing)
      done(failing && ioError())
    }
    let slowdownMs = 0
    for (const fault of this.faults) {
      if (fault.kind !== 'slow') continue
      slowdownMs = Math.max(slowdownMs, fault.byMs)
      fault.tookEffect()
    }
    process.input(this.context.latencyMs() + slowdownMs, complete)
    this.context.syncing()
  }

  private confirm(write: DiskWrite): void {
    check(
      this.backend.files.witness.unsyncedOffsets < 2,
      'a node starts again after any crash',
      () => 'a power cut could now tear both slots of the witness file',
    )
    this.confirmed.write(write)
    this.context.written(write)
  }

  private watch(disk: Disk, process: SimProcess): Disk {
    const landed = <T>(call: DiskCall, result: T): T | Promise<T> => {
      this.onLanded?.(call)
      return process.alive ? result : new Promise(() => undefined)
    }
    const slowly = (reader: SnapshotReader): SnapshotReader => ({
      ...reader,
      next: (maxBytes) =>
        reader
          .next(maxBytes)
          .then((records) => new Promise((resolve) => process.input(this.context.latencyMs(), () => resolve(records)))),
    })
    return {
      write: async (write) => {
        if (process.alive) this.unconfirmed = write
        await disk.write(write)
        this.unconfirmed = undefined
        this.confirm(write)
        return landed({ kind: 'write', write }, undefined)
      },
      writeNow: (write) => {
        if (this.onLanded || !disk.writeNow(write)) return false
        this.confirm(write)
        return true
      },
      stage: async (records: StateRecord[], fresh) => {
        await disk.stage(records, fresh)
        this.confirmed.stage(records, fresh)
        return landed({ kind: 'stage' }, undefined)
      },
      compact: () => disk.compact(),
      openSnapshot: async () => landed({ kind: 'read' }, slowly(await disk.openSnapshot())),
    }
  }
}
