import { needsAdmin } from '../../api/admin-acts.js'
import { type Activity, type GapReason, RECORD_KINDS, type RecordKind } from '../../api/history.js'
import type { Cancel, Clock } from '../../base/clock.js'
import type { Logger } from '../../replica/interfaces.js'
import type { HistoryFiles } from './files.js'
import { buildKeyFile } from './key-file.js'
import {
  diskBytesOf,
  keyFileOf,
  type Manifest,
  MANIFEST_FILES,
  readManifest,
  type Segment,
  writeManifest,
} from './manifest.js'
import { RecordLog } from './record-log.js'

const MIB = 1024 * 1024

export interface HistorySettings {
  maxAgeMs: number
  maxBytes: number
}

export const DEFAULT_HISTORY: HistorySettings = { maxAgeMs: 30 * 86_400_000, maxBytes: 512 * MIB }

const SHARE_OF_SIZE: Record<RecordKind, number> = { grants: 0.8, changes: 0.1, admin: 0.1 }
const BLOCK_BYTES = 64 * 1024
const SEGMENT = { perHistory: 256, maxBytes: 4 * MIB, shareOfAge: 1 / 30 }
/**
 * Records are written after this long, or once so many bytes wait. Until then, the log can bring them back. The interval
 * is long because each sync can delay the syncs of the log, which are on the same disk.
 */
const FLUSH = { everyMs: 10_000, bytes: MIB }
const MAX_CLOSE_MS = 2000
/** The history gives up its oldest grants rather than leave the rest of the data folder less room than this. */
const MIN_FREE_BYTES = 256 * MIB

export interface HistoryStoreOptions {
  files: HistoryFiles
  /** The id of the node's cluster. */
  cluster: string
  settings: HistorySettings
  clock: Clock
  wallClock: () => number
  logger: Logger
}

/**
 * Keeps one node's history in files of its own. Records are derived from the log, so the store takes each log entry
 * once, and ignores the entries that a restart applies again. No failure here reaches the rest of the node: records
 * wait in a bounded buffer for the disk, and what is lost all the same becomes a gap.
 */
export class HistoryStore {
  readonly logs: Record<RecordKind, RecordLog>
  /** The index of the last log entry that the store has taken. */
  lastIndex: number
  /** The entries up to this index are on the disk. */
  savedIndex: number
  private latestDate: number
  private revision: number
  private ordinal = 0
  /** Whether there are records, gaps or trimmed segments that the manifest on the disk lacks. */
  private hasNews = false
  private isFailing = false
  private hasRemovedStrays = false
  private isStopped = false
  /** The segments that have been trimmed, and whose files are still to be deleted. */
  private readonly obsolete: Segment[] = []
  /** This is set while files are deleted or indexed. That work has no place in the queue of flushes. */
  private tidying: Promise<void> | undefined
  /** The end of the queue of flushes, which run one at a time and never reject. */
  private work: Promise<void> = Promise.resolve()
  private queuedFlush: Promise<void> | undefined
  private cancelTimer: Cancel | undefined

  private constructor(
    readonly options: HistoryStoreOptions,
    manifest: Manifest | undefined,
    /** Whether a manifest was found damaged at the start. */
    readonly wasDamaged: boolean,
  ) {
    const logOf = (kind: RecordKind): RecordLog =>
      new RecordLog(kind, manifest?.kinds[kind].segments, manifest?.kinds[kind].gaps)
    this.logs = { grants: logOf('grants'), changes: logOf('changes'), admin: logOf('admin') }
    this.lastIndex = this.savedIndex = manifest?.through ?? 0
    this.latestDate = manifest?.latestDate ?? 0
    this.revision = manifest?.revision ?? 0
    this.setTimer()
  }

  /** Returns undefined, after a warning, if the files cannot be read. The node then runs without a history of its own. */
  static async open(options: HistoryStoreOptions): Promise<HistoryStore | undefined> {
    try {
      const { manifest, isDamaged } = await readManifest(options.files, options.cluster)
      return new HistoryStore(options, manifest, isDamaged)
    } catch (error) {
      options.logger.warn({ err: error }, 'cannot open the history, so this node records none until it restarts')
      return undefined
    }
  }

  /** Adds a record of the entry at `index`, which is being applied. */
  add(record: Activity, index: number, at: number): void {
    if (index <= this.lastIndex) return
    const { operation } = record
    const { logs } = this
    const log = operation === null ? logs.grants : needsAdmin(operation) ? logs.admin : logs.changes
    log.openBlock.add(record, index, this.ordinal++, (this.latestDate = at))
  }

  finishEntry(index: number): void {
    if (index <= this.lastIndex) return
    this.lastIndex = index
    if (this.ordinal === 0) return
    this.ordinal = 0
    this.hasNews = true
    for (const kind of RECORD_KINDS) {
      const log = this.logs[kind]
      if (log.openBlock.size < BLOCK_BYTES) continue
      log.closeBlock()
      if (log.unwrittenBytes >= FLUSH.bytes && !this.isFailing) void this.flush()
    }
  }

  /** Notes that the machine has reached `index` without applying the entries before it. A null reason notes no gap. */
  skipTo(index: number, reason: GapReason | null): void {
    if (index <= this.lastIndex) return
    const [since, until] = [this.latestDate, Math.max(this.latestDate, Math.ceil(this.options.wallClock()))]
    const span = { firstIndex: this.lastIndex + 1, lastIndex: index, since, until }
    this.lastIndex = index
    if (reason === null) return
    for (const kind of RECORD_KINDS) this.logs[kind].addGap(span, reason)
    this.hasNews = true
  }

  /** Resolves once all finished entries are on the disk, or the attempt has failed. `savedIndex` tells which. */
  flush(): Promise<void> {
    if (this.queuedFlush) return this.queuedFlush
    const flushed = this.work.then(() => {
      this.queuedFlush = undefined
      return this.attempt(() => this.save())
    })
    this.work = flushed.then(() => {
      this.tidying ??= this.attempt(() => this.tidy()).then(() => (this.tidying = undefined))
    })
    return (this.queuedFlush = flushed)
  }

  /** Saves what is new, unless the disk is stuck. The next start makes the rest again from the log. */
  async close(): Promise<void> {
    this.cancelTimer?.()
    if (this.hasNews) void this.flush()
    await new Promise<void>((resolve) => {
      const cancel = this.options.clock.after(MAX_CLOSE_MS, resolve)
      void this.work
        .then(() => this.tidying)
        .then(cancel)
        .then(resolve)
    })
    this.isStopped = true
  }

  /** Lets the node handle its input in the middle of long work. */
  readonly pause = (): Promise<void> => new Promise((resolve) => this.options.clock.soon(resolve))

  private setTimer(): void {
    this.cancelTimer = this.options.clock.after(FLUSH.everyMs, () => {
      this.setTimer()
      const oldestDate = this.options.wallClock() - this.options.settings.maxAgeMs
      const hasExpired = RECORD_KINDS.some((kind) => (this.logs[kind].segments[0]?.until ?? Infinity) < oldestDate)
      if (this.hasNews || hasExpired) void this.flush()
    })
  }

  private async attempt(step: () => Promise<void>): Promise<void> {
    if (this.isStopped) return
    try {
      await step()
    } catch (error) {
      if (!this.isFailing) this.options.logger.warn({ err: error }, 'cannot write the history, and will keep trying')
      this.isFailing = this.hasNews = true
    }
  }

  private async save(): Promise<void> {
    const { lastIndex: through, latestDate } = this
    this.hasNews = false
    for (const kind of RECORD_KINDS) this.logs[kind].closeBlock()
    const trimmed: Segment[] = []
    try {
      // Trimming also follows a write that has failed, because a full disk is the likeliest cause.
      await this.writeBlocks(through).finally(async () => trimmed.push(...(await this.trim())))
      await this.commit(through, latestDate)
    } finally {
      this.obsolete.push(...trimmed)
    }
    if (this.isFailing) this.options.logger.info({}, 'the history is being written again')
    this.isFailing = false
  }

  private async writeBlocks(through: number): Promise<void> {
    const { files, settings, wallClock } = this.options
    if (!this.hasRemovedStrays) await this.removeStrays()
    const segmentBytes = Math.min(SEGMENT.maxBytes, settings.maxBytes / SEGMENT.perHistory)
    for (const log of Object.values(this.logs)) {
      // Only whole segments expire, so a segment that fills slowly is closed by its age.
      const last = log.segments.at(-1)
      if (last && last.since < wallClock() - SEGMENT.shareOfAge * settings.maxAgeMs) last.isClosed = true
      await log.write(files, through, segmentBytes)
    }
  }

  private async commit(through: number, latestDate: number): Promise<void> {
    const { files, cluster } = this.options
    const savedOf = (kind: RecordKind): Manifest['kinds'][RecordKind] => ({
      segments: this.logs[kind].segments,
      gaps: this.logs[kind].gaps.filter(({ firstIndex }) => firstIndex <= through),
    })
    const kinds = { grants: savedOf('grants'), changes: savedOf('changes'), admin: savedOf('admin') }
    await writeManifest(files, { cluster, revision: this.revision + 1, through, latestDate, kinds })
    this.revision++
    this.savedIndex = through
  }

  /** Forgets the segments that are beyond the settings or that the disk has no room for, and returns them. */
  private async trim(): Promise<Segment[]> {
    const { files, settings, wallClock } = this.options
    const freeBytes = await files.freeBytes()
    const oldestDate = wallClock() - settings.maxAgeMs
    const trimmed = RECORD_KINDS.flatMap((kind) =>
      this.logs[kind].trim(SHARE_OF_SIZE[kind] * settings.maxBytes, oldestDate),
    )
    const lackingBytes = MIN_FREE_BYTES - freeBytes - diskBytesOf([...this.obsolete, ...trimmed])
    return [...trimmed, ...this.logs.grants.makeRoom(lackingBytes)]
  }

  /** Deletes the files of trimmed segments, and indexes closed segments. No checkpoint waits for this work. */
  private async tidy(): Promise<void> {
    const { files } = this.options
    while (!this.isStopped) {
      const [obsolete] = this.obsolete
      const unindexed = this.segments.find(({ isClosed, keyBytes }) => isClosed && keyBytes === null)
      if (obsolete) {
        await files.remove(keyFileOf(obsolete))
        await files.remove(obsolete.name)
        this.obsolete.shift()
      } else if (unindexed && !this.isFailing) await this.index(unindexed)
      else return
    }
  }

  private async index(segment: Segment): Promise<void> {
    const { files } = this.options
    const bytes = await files.read(segment.name).catch(() => undefined)
    const keys = bytes?.length === segment.bytes ? await buildKeyFile(bytes, this.pause) : undefined
    if (keys) await files.write(keyFileOf(segment), 0, keys)
    segment.keyBytes = keys?.length ?? 0
  }

  private get segments(): Segment[] {
    return RECORD_KINDS.flatMap((kind) => this.logs[kind].segments)
  }

  /** Deletes the files that a crash has left outside the manifest. */
  private async removeStrays(): Promise<void> {
    const { files } = this.options
    const known = new Set([
      ...MANIFEST_FILES,
      ...this.segments.flatMap((segment) => [segment.name, keyFileOf(segment)]),
    ])
    for (const name of await files.list()) if (!known.has(name)) await files.remove(name)
    this.hasRemovedStrays = true
  }
}
