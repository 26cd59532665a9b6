// Keeps LevelDB 1.20, which classic-level bundles, from bringing deleted rows back (google/leveldb issue 320).
//
// While a snapshot is registered, a compaction keeps every version of a key that was written after it, and may end one
// table file between two of them. A later compaction can take the file with the newer version alone, and so move or
// drop a deletion while the older value stays. With no snapshot older than the last write, a compaction keeps one
// version of each key, and no key is split. So no snapshot may stay registered while anything is written.
import { ClassicLevel, type IteratorOptions } from 'classic-level'

/** How many keys `clear` deletes in one batch, and the most key bytes that it reads for one. */
const CLEAR = { keys: 1024, bytes: 256 * 1024 }

/**
 * A LevelDB whose iterators and `clear` leave no snapshot registered. The methods are abstract-level's hooks for
 * subclasses, so they cover every kind of iterator. They rely on internals of classic-level and abstract-level, whose
 * versions package.json pins.
 */
export class LevelDatabase extends ClassicLevel {
  /**
   * A LevelDB iterator needs no snapshot to give a fixed view: it copies the sequence number when it is made, and holds
   * on to the memtables and table files of that moment. classic-level would keep an implicit snapshot until the
   * iterator closes, so this passes an explicit one and releases it at once.
   */
  override _iterator(options: IteratorOptions<string, string>): unknown {
    const snapshot = this.snapshot()
    const iterator = super._iterator({ ...options, snapshot })
    // abstract-level calls these around each read, and would refuse to read once the snapshot is closed.
    snapshot.ref = snapshot.unref = () => undefined
    // The release happens before `close` returns, and cannot fail.
    void snapshot.close()
    return iterator
  }

  /** classic-level's own version keeps a snapshot registered while it deletes. */
  override async _clear(range: IteratorOptions<string, string>): Promise<void> {
    // As bytes, since a damaged key may not be valid UTF-8.
    const options = { ...range, keyEncoding: 'buffer', highWaterMarkBytes: CLEAR.bytes }
    const iterator = this.keys(options)
    try {
      for (let keys; (keys = await iterator.nextv(CLEAR.keys)).length > 0;) {
        const batch = this.batch()
        for (const key of keys) batch.del(key, { keyEncoding: 'buffer' })
        await batch.write()
      }
    } finally {
      await iterator.close()
    }
  }
}
