// The manifest says which files, and how much of each, belong to the history. Writing it commits a flush, so whatever a
// crash leaves beyond it is ignored, and is made again from the log. Two files take turns, so that one is always whole.
import type { GapReason, RecordKind } from '../../api/history.js'
import type { Span } from './block.js'
import { bodyOf, toFrame } from './checksum.js'
import type { HistoryFiles } from './files.js'

const FORMAT = 1
export const MANIFEST_FILES = ['manifest-0', 'manifest-1'] as const

/** A file of blocks. */
export interface Segment extends Span {
  name: string
  bytes: number
  /** A closed segment gets no more blocks. */
  isClosed: boolean
  /** The size of the key file, or null until the segment has been indexed. */
  keyBytes: number | null
}

/** The log entries whose records of one kind may be missing. `since` is 0 if it is not known. */
export interface Gap extends Span {
  reason: GapReason
}

export interface Manifest {
  /** The id of the cluster whose log the indexes refer to. */
  cluster: string
  /** This rises with each write. */
  revision: number
  /** Every log entry up to this index either has its records in the segments, or lies in a gap. */
  through: number
  /** The date of the latest record. */
  latestDate: number
  kinds: Record<RecordKind, { segments: Segment[]; gaps: Gap[] }>
}

export const keyFileOf = ({ name }: Segment): string => `${name}.keys`

export const diskBytesOf = (segments: Segment[]): number =>
  segments.reduce((sum, { bytes, keyBytes }) => sum + bytes + (keyBytes ?? 0), 0)

/**
 * Returns the newest valid manifest, if there is one. Throws if a file cannot be read, or is of a later format. It also
 * throws for another cluster's history, which would make the node skip its own entries as if it had recorded them.
 */
export async function readManifest(
  files: HistoryFiles,
  cluster: string,
): Promise<{ manifest?: Manifest; isDamaged: boolean }> {
  const valid: Manifest[] = []
  let isDamaged = false
  for (const name of MANIFEST_FILES) {
    const bytes = await files.read(name)
    const body = bodyOf(bytes)
    isDamaged ||= bytes !== undefined && !body
    if (!body) continue
    const { format, ...manifest } = JSON.parse(body.toString()) as Manifest & { format: number }
    if (format !== FORMAT) throw new Error(`the history has format ${format}, which a later release has written`)
    if (manifest.cluster !== cluster)
      throw new Error('the folder "history" is from another cluster, so move it out of the data folder')
    valid.push(manifest)
  }
  return { manifest: valid.sort((a, b) => b.revision - a.revision)[0], isDamaged }
}

export function writeManifest(files: HistoryFiles, manifest: Manifest): Promise<void> {
  const name = MANIFEST_FILES[manifest.revision % 2 === 0 ? 0 : 1]
  return files.write(name, 0, toFrame(Buffer.from(JSON.stringify({ format: FORMAT, ...manifest }))))
}
