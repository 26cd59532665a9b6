import { isDeepStrictEqual } from 'node:util'
import type { Disk, DiskWrite, SnapshotReader, StateRecord, StoredState } from '../../src/replica/ports.js'
import { Evidence } from '../../src/replica/rollback/evidence.js'
import { found, recover } from '../../src/storage/recovery.js'
import { Drive, DriveError, type SyncPolicy } from './drive.js'
import { Platter } from './platter.js'
import type { SimProcess } from './time.js'
import { check } from './violation.js'

export type DiskCall = { kind: 'write'; write: DiskWrite } | { kind: 'stage' | 'read' }

/** A fault that affects a disk's syncs. Its callback runs each time that a sync is affected. */
export type Trouble = { bite: () => void } & (
  | { kind: 'slow'; byMs: number }
  // A stalled sync waits until the fault is repaired or the process is restarted.
  | { kind: 'stalled' }
  // A single sync fails. Later syncs succeed, as they may on a real disk.
  | { kind: 'failing' }
)

/** Aborts a node's startup recovery at one of its syncs. The next recovery begins at once. */
export interface Interruption {
  strikes(): boolean
  /** Runs between the aborted recovery and the next one, for example to cut the power. */
  aftermath(): void
}

/** The timing that a simulated disk takes from its node, and the events that it reports. */
export interface DiskWorld {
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
const JOURNAL_BYTES = 1500

const ioError = (): DriveError => new DriveError('input/output error')

/**
 * A node's storage across all its restarts. The real storage code runs on a simulated backend, and a reference model
 * records the writes that the code has confirmed, so that each restart can be checked against it.
 */
export class SimDisk {
  readonly drive = new Drive()
  confirmed: Platter
  /** This hook runs when a disk call completes, before the process learns of the result. */
  onLanded: ((call: DiskCall) => void) | undefined
  interruption: Interruption | undefined
  /** True if synced data has been damaged, and no restart has yet shown that nothing was lost. */
  harmed = false
  /** True if the storage has been restored from an old copy, so that a restart finds less than was confirmed. */
  private rolledBack = false
  private readonly troubles = new Set<Trouble>()
  private unconfirmed: DiskWrite | undefined
  private stalledSyncs: (() => void)[] = []
  private endHold: (() => void) | undefined
  private readonly founded: Promise<void>

  constructor(
    id: number,
    state: StoredState,
    private readonly world: DiskWorld,
  ) {
    this.confirmed = new Platter(state)
    const media = this.drive.open({ alive: () => true, sync: (done) => done() })
    this.founded = found(media, { cluster: 'simulated', id, name: `n${id}` }, state, JOURNAL_BYTES * id)
  }

  /** Injects a fault until the returned function is called, independently of any other faults on this disk. */
  afflict(trouble: Trouble): () => void {
    this.troubles.add(trouble)
    return () => {
      this.troubles.delete(trouble)
      for (const retry of this.stalledSyncs.splice(0)) retry()
    }
  }

  /** Blocks every sync until `release` is called or the process is restarted. */
  hold(): void {
    this.release()
    this.endHold = this.afflict({ kind: 'stalled', bite: () => undefined })
  }

  release(): void {
    this.endHold?.()
  }

  /** Marks the disk as damaged, and returns the backend so that the caller can damage it. */
  harm(): Drive {
    this.harmed = true
    return this.drive
  }

  /**
   * Returns a function that restores the storage to its current contents. Call that function only while the node is
   * down.
   */
  copy(): () => void {
    const copy = this.drive.copy()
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
    for (const trouble of this.troubles) if (trouble.kind === 'stalled') this.troubles.delete(trouble)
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
      sync: (done) => (serving ? this.sync(process, done) : done(interruption?.strikes() ? ioError() : undefined)),
      isQuick: () => this.troubles.size === 0 && this.world.isQuick(),
    }
    try {
      const records: StateRecord[] = []
      const media = this.drive.open(policy)
      const { stored, disk, writes } = await recover(media, (some) => records.push(...some))
      const evidence = await Evidence.open(await media.openFile('evidence'), writes, random)
      serving = true
      this.interruption = undefined
      return { stored: { ...stored, records }, disk, evidence }
    } catch (error) {
      if (!(error instanceof DriveError)) throw error
      interruption?.aftermath()
      return this.recover(process, random)
    }
  }

  private sync(process: SimProcess, done: (error?: DriveError) => void): void {
    const meet = (kind: Trouble['kind']): Trouble | undefined => {
      const trouble = [...this.troubles].find((one) => one.kind === kind)
      trouble?.bite()
      return trouble
    }
    const complete = (): void => {
      if (meet('stalled')) return void this.stalledSyncs.push(() => process.input(0, complete))
      const failing = meet('failing')
      if (failing) this.troubles.delete(failing)
      done(failing && ioError())
    }
    let slowdownMs = 0
    for (const trouble of this.troubles) {
      if (trouble.kind !== 'slow') continue
      slowdownMs = Math.max(slowdownMs, trouble.byMs)
      trouble.bite()
    }
    process.input(this.world.latencyMs() + slowdownMs, complete)
    this.world.syncing()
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
          .then((records) => new Promise((resolve) => process.input(this.world.latencyMs(), () => resolve(records)))),
    })
    return {
      write: async (write) => {
        if (process.alive) this.unconfirmed = write
        await disk.write(write)
        this.unconfirmed = undefined
        this.confirmed.write(write)
        this.world.written(write)
        return landed({ kind: 'write', write }, undefined)
      },
      writeNow: (write) => {
        if (this.onLanded || !disk.writeNow(write)) return false
        this.confirmed.write(write)
        this.world.written(write)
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
