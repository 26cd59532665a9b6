export interface KeyRange {
  gte: string
  lt: string
}

/**
 * What storage uses of LevelDB. The simulator supplies its own, to cut the power between any two steps.
 * No write may be in flight during a `get`, or at the moment when an iterator is made: see level-database.ts.
 */
export interface Database {
  get(key: string): Promise<string | undefined>
  /** A crash keeps all of a batch or none. */
  batch(): {
    put(key: string, value: string): unknown
    del(key: string): unknown
    write(options: { sync: boolean }): Promise<void>
  }
  /** In key order, as the rows were when the iterator was made. Writes may go on while it is open. */
  iterator(range: KeyRange & { highWaterMarkBytes?: number }): {
    /** At most that many rows, and none at the end. */
    nextv(count: number): Promise<[string, string][]>
    /** It closes the iterator. */
    all(): Promise<[string, string][]>
    close(): Promise<void>
  }
  /** Neither atomic nor synced. */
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
  /** Whether its latest syncs suggest that the node can afford to stand still for the next. */
  isQuick(): boolean
  syncNow(): void
  close(): Promise<void>
}

/** All that one member stores on. */
export interface StorageBackend {
  db: Database
  openFile(name: 'witness' | 'journal' | 'evidence'): Promise<PlainFile>
  /** Makes the database's synced writes durable, on a system where its own sync stops at the drive's cache. */
  flushDriveCache?(): Promise<void>
  /** Never repeats, in any run. */
  newName(): string
  /** Lets the node see to its input, in the midst of long work. */
  pause(): Promise<void>
}
