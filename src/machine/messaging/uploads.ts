import type { OperationOf } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { maxBodyCharacters, PARTS_EXPIRED } from '../../api/messaging.js'
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedMap } from '../../base/sorted-map.js'
import type { Counters } from '../core/counters.js'
import { Timers } from '../core/timers.js'
import { PART_SIZING, UPLOAD_SIZING } from '../memory/messaging-sizes.js'
import type { Store, Table } from '../store.js'

/** The approximate size of a message or a part without its text, which counts against the limit `messageBytes`. */
export const OVERHEAD_BYTES = 400

/**
 * How long an open upload is kept after its latest part. An HTTP caller may disappear without having a lease that ends.
 */
const UPLOAD_LIFE_MS = 60_000

/** Each part is a record of its own, so that no checkpoint or snapshot chunk has to take a whole body at once. */
interface PartRow {
  upload: number
  index: number
  text: string
}

/** An upload that no message has taken yet. */
interface UploadRow {
  id: number
  lease: number | null
  expires: number
}

interface UploadedParts {
  rows: PartRow[]
  length: number
}

/**
 * Stores the leading parts of long bodies. A body that is too long for one operation is uploaded in parts, and the
 * operation that sends the message carries the last part. An upload is open until a message takes it.
 */
export class Uploads {
  bytes = 0
  private readonly partTable: Table<PartRow>
  private readonly uploadTable: Table<UploadRow>
  private readonly parts = new Map<number, UploadedParts>()
  private readonly open = new Map<number, UploadRow>()
  /** The ids of each sender's open uploads, and the length of all their parts. */
  private readonly byLease = new Map<number | null, { ids: SortedMap<number>; length: number }>()
  private readonly expiries = new Timers<UploadRow>()

  constructor(
    store: Store,
    private readonly counters: Counters,
  ) {
    this.partTable = store.table<PartRow>(
      'part',
      ({ upload, index }) => `${upload}/${index}`,
      (row) => this.trackPart(row),
      PART_SIZING,
    )
    this.uploadTable = store.table<UploadRow>(
      'upload',
      ({ id }) => id,
      (row) => this.trackOpen(row),
      UPLOAD_SIZING,
    )
  }

  get nextDue(): number {
    return this.expiries.nextDue
  }

  /** Adds a part to an open upload, or begins a new upload if the operation names none. Returns the upload's id. */
  add(lease: number | null, { upload, index, text }: OperationOf<'part'>, now: number): number {
    const { rows, length } = upload === undefined ? { rows: [], length: 0 } : this.partsOf(this.find(lease, upload).id)
    if (index !== rows.length) throw new PetrelError('INVALID', `the next part of the upload is ${rows.length}`)
    if (length + text.length > maxBodyCharacters(true)) throw bodyTooLarge()
    const row = (upload === undefined ? undefined : this.open.get(upload)) ?? {
      id: this.counters.next('fence'),
      lease,
      expires: 0,
    }
    row.expires = now + UPLOAD_LIFE_MS
    this.trackOpen(row)
    this.uploadTable.save(row)
    const part = { upload: row.id, index, text }
    this.trackPart(part)
    this.partTable.save(part)
    this.senderOf(row).length += text.length
    return row.id
  }

  /** Returns the length of an open upload. It throws if the upload has expired or belongs to another lease. */
  lengthOf(lease: number | null, upload: number): number {
    return this.partsOf(this.find(lease, upload).id).length
  }

  openLengthOf(lease: number | null): number {
    return this.byLease.get(lease)?.length ?? 0
  }

  /**
   * Closes an upload, so that it no longer expires. The caller must delete the parts when they are no longer needed.
   */
  close(upload: number): void {
    const row = assertDefined(this.open.get(upload), 'the upload')
    this.open.delete(upload)
    const sender = this.senderOf(row)
    sender.length -= this.partsOf(upload).length
    sender.ids.delete(upload)
    if (sender.ids.size === 0) this.byLease.delete(row.lease)
    this.expiries.delete(row)
    this.uploadTable.delete(row)
  }

  textsOf(upload: number): string[] {
    return this.partsOf(upload).rows.map(({ text }) => text)
  }

  deleteParts(upload: number): void {
    const { rows, length } = this.partsOf(upload)
    for (const row of rows) this.partTable.delete(row)
    this.bytes -= length + rows.length * OVERHEAD_BYTES
    this.parts.delete(upload)
  }

  drop(lease: number | null, upload: number): void {
    if (this.open.get(upload)?.lease !== lease) return
    this.close(upload)
    this.deleteParts(upload)
  }

  expire(now: number): void {
    for (const { lease, id } of this.expiries.takeDue(now)) this.drop(lease, id)
  }

  *endLease(lease: number): Generator<undefined, undefined> {
    for (let id; (id = this.byLease.get(lease)?.ids.first); yield) this.drop(lease, id)
  }

  private find(lease: number | null, upload: number): UploadRow {
    const row = this.open.get(upload)
    if (row?.lease !== lease) throw new PetrelError('UNAVAILABLE', PARTS_EXPIRED)
    return row
  }

  private partsOf(upload: number): UploadedParts {
    return assertDefined(this.parts.get(upload), "the upload's parts")
  }

  private senderOf({ lease }: UploadRow): { ids: SortedMap<number>; length: number } {
    return getOrAdd(this.byLease, lease, () => ({ ids: new SortedMap<number>(), length: 0 }))
  }

  /** Indexes an open upload. At a restore the parts have been loaded already, so their length is counted here. */
  private trackOpen(row: UploadRow): void {
    const sender = this.senderOf(row)
    if (sender.ids.get(row.id) === undefined) {
      sender.length += this.parts.get(row.id)?.length ?? 0
      sender.ids.add(row.id, row.id)
    }
    this.open.set(row.id, row)
    this.expiries.set(row, row.expires)
  }

  private trackPart(row: PartRow): void {
    const parts = this.parts.get(row.upload) ?? { rows: [], length: 0 }
    this.parts.set(row.upload, parts)
    parts.rows[row.index] = row
    parts.length += row.text.length
    this.bytes += row.text.length + OVERHEAD_BYTES
  }
}

export const bodyTooLarge = (): PetrelError =>
  new PetrelError('LIMIT', `the body is larger than ${LIMITS.bodyBytes} bytes`)
