// Keeps LevelDB 1.20, which classic-level bundles, from bringing deleted rows back (google/leveldb issue 320):
// 1. A snapshot is registered, and a key that has a value is then deleted.
// 2. A compaction keeps both versions of the key for the snapshot's sake, and ends a table file between the two.
// 3. A later compaction takes only the file with the deletion, and moves the deletion to a deeper level or drops it.
// 4. A read finds the old value.
// If no snapshot is older than the last write, a compaction keeps one version of each key, and no key is split. So no
// snapshot may stay registered while anything is written.
import { ClassicLevel, type IteratorOptions } from 'classic-level'

type Options = IteratorOptions<string, string>

/**
 * A LevelDB whose iterators and `clear` leave no snapshot registered. The methods are abstract-level's hooks for
 * subclasses, so they cover every kind of iterator. They rely on internals of classic-level and abstract-level, whose
 * versions package.json pins.
 */
export class LevelDatabase extends ClassicLevel {
  override _iterator(options: Options): unknown {
    return withReleasedSnapshot(this, (snapshot) => super._iterator({ ...options, snapshot }))
  }

  /**
   * Another thread does the deleting, and may begin an instant before the snapshot is released. That could affect only
   * the keys being cleared, whose prefix is never read again and is cleared once more at each start.
   */
  override _clear(range: Options): Promise<void> {
    return withReleasedSnapshot(this, (snapshot) => super._clear({ ...range, snapshot }))
  }
}

/**
 * A LevelDB iterator needs no snapshot to give a fixed view: it copies the sequence number when it is made, and holds
 * on to the memtables and table files of that moment. classic-level makes the iterator before `open` returns, and
 * would keep an implicit snapshot until it closes. So this passes an explicit one, and releases it at once.
 */
function withReleasedSnapshot<T>(db: ClassicLevel, open: (snapshot: Options['snapshot']) => T): T {
  const snapshot = db.snapshot()
  try {
    return open(snapshot)
  } finally {
    // abstract-level calls these around each read, and would refuse to read once the snapshot is closed.
    snapshot.ref = snapshot.unref = () => undefined
    // The release happens before `close` returns, and cannot fail.
    void snapshot.close()
  }
}
