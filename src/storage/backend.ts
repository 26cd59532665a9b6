// The interfaces through which storage reaches LevelDB and the file system. The simulator supplies its own, so that it
// can cut the power between any two steps.
export interface KeyRange {
  gte: string
  lt: string
}

/**
 * The part of LevelDB that storage uses. No write may be in flight during a `get`, or at the moment when an iterator is
 * created. The reason is in level-database.ts.
 */
export interface Database {
  get(key: string): Promise<string | undefined>
  /** Starts a batch, which is atomic: a crash keeps all of it or none. */
  batch(): {
    put(key: string, value: string): unknown
    del(key: string): unknown
    write(options: { sync: boolean }): Promise<void>
  }
  /**
   * Iterates in key order over the rows as they were when the iterator was created. Writes may go on while it is open.
   */
  iterator(range: KeyRange & { highWaterMarkBytes?: number }): {
    /** Returns at most `count` rows, or an empty list at the end. */
    nextv(count: number): Promise<[string, string][]>
    /** Returns all remaining rows, and closes the iterator. */
    all(): Promise<[string, string][]>
    close(): Promise<void>
  }
  /** Deletes the keys in a range. The deletion is neither atomic nor synced. */
  clear(range: KeyRange): Promise<void>
  /** Rewrites the files that hold these keys without their deleted and overwritten rows. Writes go on meanwhile. */
  compactRange(start: string, end: string): Promise<void>
  close(): Promise<void>
}

/** A file that is overwritten in place. A power cut may lose or tear what has not been synced. */
export interface PlainFile {
  read(): Promise<Buffer>
  write(bytes: Buffer, offset: number): void
  sync(): Promise<void>
  /**
   * Returns whether the latest syncs were so fast that the node can afford to block its event loop for the next one.
   */
  isQuick(): boolean
  /** Syncs on the calling thread, which saves a trip through the thread pool. */
  syncNow(): void
  close(): Promise<void>
}

/** The database and the files of one member. */
export interface StorageBackend {
  db: Database
  /** Opens the head copy (`witness`), the WAL (`journal`), or the evidence for rollback detection (`evidence`). */
  openFile(name: 'witness' | 'journal' | 'evidence'): Promise<PlainFile>
  /** Makes the database's synced writes durable, on a system where its own sync stops at the drive's cache. */
  flushDriveCache?(): Promise<void>
  /** Returns a name that has never been returned before, even by an earlier run. */
  newName(): string
  /** Yields to the event loop during long work, so that the node can handle its input. */
  pause(): Promise<void>
}
