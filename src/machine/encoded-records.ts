import { NumberTable } from '../base/number-table.js'
import { ShardedMap } from '../base/sharded-map.js'
import type { RecordDigest } from './core/state-hash.js'

export type RowId = string | number

/** What the store remembers of a record as it was last encoded. */
export interface EncodedRecord extends RecordDigest {
  bytes: number
}

/** The numbered records are spread over this many tables, so that rebuilding one of them is never a long stall. */
const SHARDS = 31

/**
 * Remembers the encoded records of one table, by id. A table that may have millions of rows gives `numberOf`, which
 * returns a different number for each id. Its records then take a third of the memory.
 */
export class EncodedRecords {
  private readonly numbered: (NumberTable | undefined)[] = []
  private readonly others = new ShardedMap<RowId, EncodedRecord>()

  constructor(private readonly numberOf?: (id: RowId) => number) {}

  get size(): number {
    return this.numbered.reduce((sum, table) => sum + (table?.size ?? 0), this.others.size)
  }

  get(id: RowId): EncodedRecord | undefined {
    const key = this.keyOf(id)
    const pair = key === undefined ? undefined : this.numbered[key % SHARDS]?.get(key)
    return pair ? { digest: pair[0], bytes: pair[1] } : this.others.get(id)
  }

  set(id: RowId, { digest, version1Digest }: RecordDigest, bytes: number): void {
    const key = this.keyOf(id)
    if (key !== undefined && version1Digest === undefined) {
      this.others.delete(id)
      return (this.numbered[key % SHARDS] ??= new NumberTable()).set(key, digest, bytes)
    }
    if (key !== undefined) this.numbered[key % SHARDS]?.delete(key)
    // There is one of these objects for each row, so it leaves out a field that most rows do not need.
    this.others.set(id, version1Digest === undefined ? { digest, bytes } : { digest, bytes, version1Digest })
  }

  delete(id: RowId): void {
    const key = this.keyOf(id)
    if (key !== undefined) this.numbered[key % SHARDS]?.delete(key)
    this.others.delete(id)
  }

  /** A number that is too large to be exact could stand for two ids, so such an id is kept with the others. */
  private keyOf(id: RowId): number | undefined {
    const key = this.numberOf?.(id)
    return key !== undefined && key >= 0 && Number.isSafeInteger(key) ? key : undefined
  }
}
