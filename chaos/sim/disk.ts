import { isDeepStrictEqual } from 'node:util'
import type { Disk, DiskWrite, SnapshotReader, StateRecord, StoredState } from '../../src/replica/ports.js'
import { found, recover } from '../../src/storage/recovery.js'
import { Drive, DriveError, type SyncPolicy } from './drive.js'
import { Platter } from './platter.js'
import type { SimProcess } from './time.js'
import { check } from './violation.js'

export type DiskCall = { kind: 'write'; write: DiskWrite } | { kind: 'stage' | 'read' }

export interface DiskWorld {
  latencyMs(): number
  /** A sync has begun, so there is something for a power cut to lose. */
  syncing(): void
  written(write: DiskWrite): void
}

/**
 * One node's storage through all its runs: the real storage code on a simulated drive, beside a record of what that
 * code has confirmed.
 */
export class SimDisk {
  readonly drive = new Drive()
  confirmed: Platter
  /** Called as each call completes, before the process hears of it. */
  onLanded: ((call: DiskCall) => void) | undefined
  /** The next sync fails. Those after it work, as they may on a real disk. */
  failing = false
  slowdownMs = 0
  private snapshots = 0
  private unconfirmed: DiskWrite | undefined
  private held: (() => void)[] | undefined
  private readonly founded: Promise<void>

  constructor(
    id: number,
    state: StoredState,
    private readonly world: DiskWorld,
  ) {
    this.confirmed = new Platter(state)
    const { db, file } = this.drive.open({ alive: () => true, sync: (done) => done() })
    this.founded = found(db, file, { cluster: 'simulated', id, name: `n${id}` }, state)
  }

  /** No sync completes until `release`, or until the process is replaced. */
  hold(): void {
    this.held ??= []
  }

  release(): void {
    const held = this.held ?? []
    this.held = undefined
    for (const retry of held) retry()
  }

  /** Recovers, in no simulated time, and checks that the last run's promises were kept. */
  async open(process: SimProcess): Promise<{ stored: StoredState; disk: Disk }> {
    await this.founded
    this.held = this.onLanded = undefined
    let serving = false
    const policy: SyncPolicy = {
      alive: () => process.alive,
      sync: (done) => (serving ? this.sync(process, done) : done()),
    }
    const { db, file } = this.drive.open(policy)
    const { stored, disk } = await recover(
      db,
      () => Promise.resolve(file),
      () => `snapshot-${++this.snapshots}`,
    )
    serving = true
    const isFound = (): boolean => isDeepStrictEqual(stored, this.confirmed.load())
    if (this.unconfirmed && !isFound()) this.confirmed.write(this.unconfirmed)
    check(isFound(), 'a restart finds every confirmed write, and all or none of the one in flight')
    this.unconfirmed = undefined
    return { stored, disk: this.watch(disk, process) }
  }

  private sync(process: SimProcess, done: (error?: DriveError) => void): void {
    const complete = (): void => {
      if (this.held) return void this.held.push(() => process.input(0, complete))
      const { failing } = this
      this.failing = false
      done(failing ? new DriveError('input/output error') : undefined)
    }
    process.input(this.world.latencyMs() + this.slowdownMs, complete)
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
      stage: async (records: StateRecord[], fresh) => {
        await disk.stage(records, fresh)
        this.confirmed.stage(records, fresh)
        return landed({ kind: 'stage' }, undefined)
      },
      openSnapshot: async () => landed({ kind: 'read' }, slowly(await disk.openSnapshot())),
    }
  }
}
