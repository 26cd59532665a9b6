/** The folder that holds a node's history. The simulator supplies its own, so that it can cut the power at any step. */
export interface HistoryFiles {
  list(): Promise<string[]>
  /** Returns the whole file, or undefined if it does not exist. */
  read(name: string): Promise<Buffer | undefined>
  /** Creates the file if need be, replaces all of it from `offset` on, and resolves once that is synced. */
  write(name: string, offset: number, bytes: Buffer): Promise<void>
  /** Does nothing if the file does not exist. */
  remove(name: string): Promise<void>
  /** Returns how much room is left on the disk. */
  freeBytes(): Promise<number>
}
