import { hasValidChecksum, withChecksum, verifyChecksum } from '../../base/checksum.js'
import type { MemberId, LogId } from '../../raft/types.js'
import type { EvidenceFile, WriteMark } from '../interfaces.js'

/** Each record has its own page of the file, so that a torn write of one record leaves the other intact. */
const PAGE_BYTES = 4096
const OFFSETS = { observed: 0, incarnations: PAGE_BYTES }
/** This many incarnations fit in a page. A mark from an older one is compared with the oldest that is kept. */
const MAX_INCARNATIONS = 64

/** What a node has learnt from the other members. */
export interface Observed {
  /** The latest mark of each member. */
  marks: [MemberId, WriteMark][]
  /** The last entry that the node knew to be committed. */
  committed?: LogId
}

interface Records {
  observed: Observed
  /** Each start of the node from this data folder, oldest first, with the count of writes that it found. */
  incarnations: WriteMark[]
}

function decode<Name extends keyof Records>(bytes: Buffer, name: Name): Records[Name] | undefined {
  const [line = ''] = bytes.toString('latin1', OFFSETS[name], OFFSETS[name] + PAGE_BYTES).split('\n')
  return hasValidChecksum(name, line) ? (JSON.parse(verifyChecksum(name, line)) as Records[Name]) : undefined
}

const encode = <Name extends keyof Records>(name: Name, record: Records[Name]): Buffer =>
  Buffer.from(`${withChecksum(name, JSON.stringify(record))}\n`)

/**
 * The stored side of rollback detection: this node's own incarnations, and what it has observed of the other members.
 * A record that is missing or torn counts as empty. That can hide a rollback, but can never make a sound node look
 * rolled back, so the file needs no second copy.
 */
export class Evidence {
  /** The current incarnation and its count of synced writes. Every message to another member carries this mark. */
  mark: WriteMark

  private constructor(
    private readonly file: EvidenceFile,
    private readonly incarnations: WriteMark[],
    /** What the previous incarnation had observed when it last saved. */
    readonly observed: Observed,
    start: WriteMark,
  ) {
    this.mark = start
  }

  /**
   * Records a new incarnation. `writes` is the count that recovery found. The record is synced before any member
   * can hear of it, since an incarnation that a power cut had erased would look like one that a rollback had erased.
   */
  static async open(file: EvidenceFile, writes: number, random: () => number): Promise<Evidence> {
    const bytes = await file.read()
    const start = { incarnation: Math.floor(random() * 2 ** 48), writes }
    const incarnations = [...(decode(bytes, 'incarnations') ?? []), start].slice(-MAX_INCARNATIONS)
    file.write(encode('incarnations', incarnations), OFFSETS.incarnations)
    await file.sync()
    return new Evidence(file, incarnations, decode(bytes, 'observed') ?? { marks: [] }, start)
  }

  /** Counts a write to the `Disk`. Call it once the write is synced, before any message that depends on it is sent. */
  countWrite(): void {
    this.mark = { incarnation: this.mark.incarnation, writes: this.mark.writes + 1 }
  }

  /**
   * Returns the highest count of writes that this data folder can have reached in that incarnation, which is the count
   * with which the next one began. An incarnation that is not listed is treated as older than all that are. If it was
   * in fact later, the folder has forgotten it, and its marks exceed this count.
   */
  writesThrough(incarnation: number): number {
    const next = this.incarnations[this.incarnations.findLastIndex((start) => start.incarnation === incarnation) + 1]
    return (next ?? this.mark).writes
  }

  /** Writes the record without syncing. It survives a crash of the process at once, and a power cut after `sync`. */
  save(observed: Observed): void {
    this.file.write(encode('observed', observed), OFFSETS.observed)
  }

  sync(): Promise<void> {
    return this.file.sync()
  }
}
