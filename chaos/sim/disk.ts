import { isDeepStrictEqual } from 'node:util'
import type { Disk, DiskWrite, SnapshotReader, StateRecord, StoredState } from '../../src/replica/ports.js'
import { Evidence } from '../../src/replica/rollback/evidence.js'
import { found, recover } from '../../src/storage/recovery.js'
import { Drive, DriveError, type SyncPolicy } from './drive.js'
import { Platter } from './platter.js'
import type { SimProcess } from './time.js'
import { check } from './violation.js'

export type DiskCall = { kind: 'write'; write: DiskWrite } | { kind: 'stage' | 'read' }

/** Something wrong with a drive. `bite` is called each time that a sync meets it. */
export type Trouble = { bite: () => void } & (
  | { kind: 'slow'; byMs: number }
  // Until it is cured, or the process is replaced.
  | { kind: 'stalled' }
  // One sync fails. Those after it work, as they may on a real disk.
  | { kind: 'failing' }
)

/** Ends a recovery at one of its syncs. The next one begins at once. */
export interface Interruption {
  strikes(): boolean
  /** What else happens before the next, such as a power cut. */
  aftermath(): void
}

export interface DiskWorld {
  latencyMs(): number
  isQuick(): boolean
  /** A sync has begun, so there is something for a power cut to lose. */
  syncing(): void
  written(write: DiskWrite): void
}

interface Opened {
  stored: StoredState
  disk: Disk
  evidence: Evidence
}

/** Times the id of the node. Journals this small fill up often, and each node's at other moments. */
const JOURNAL_BYTES = 1500

const ioError = (): DriveError => new DriveError('input/output error')

/**
 * One node's storage through all its runs: the real storage code on a simulated drive, beside a record of what that
 * code has confirmed.
 */
export class SimDisk {
  readonly drive = new Drive()
  confirmed: Platter
  /** Called as each call completes, before the process hears of it. */
  onLanded: ((call: DiskCall) => void) | undefined
  interruption: Interruption | undefined
  /** Something that was synced has been damaged, and no start has yet shown that nothing was lost. */
  harmed = false
  /** The drive has been put back from a copy, so a start finds less than was confirmed. */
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

  /** Lasts until the returned function is called, whatever other troubles come and go. */
  afflict(trouble: Trouble): () => void {
    this.troubles.add(trouble)
    return () => {
      this.troubles.delete(trouble)
      for (const retry of this.stalledSyncs.splice(0)) retry()
    }
  }

  /** No sync completes until `release`, or until the process is replaced. */
  hold(): void {
    this.release()
    this.endHold = this.afflict({ kind: 'stalled', bite: () => undefined })
  }

  release(): void {
    this.endHold?.()
  }

  /** Gives the drive to one who will damage it. */
  harm(): Drive {
    this.harmed = true
    return this.drive
  }

  /** Returns a function that puts the drive back as it is now. Call that while no process runs. */
  copy(): () => void {
    const copy = this.drive.copy()
    return () => {
      this.rolledBack = true
      this.harm().replaceWith(copy)
    }
  }

  /** Recovers, in no simulated time. */
  async open(process: SimProcess, random = (): number => 0): Promise<Opened> {
    await this.founded
    this.onLanded = undefined
    this.stalledSyncs = []
    for (const trouble of this.troubles) if (trouble.kind === 'stalled') this.troubles.delete(trouble)
    const opened = await this.recover(process, random)
    return { ...opened, disk: this.watch(opened.disk, process) }
  }

  /** Checks that the last run's promises were kept, once the node has accepted what it found. */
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
