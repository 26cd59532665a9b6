// What a test cluster has in place of files.
import { PetrelError, quote } from '../api/errors.js'
import { getOrAdd } from '../base/collections.js'
import type { Entry, Journal } from '../client/workflows/journal.js'
import type { Disk, EvidenceFile } from '../replica/interfaces.js'
import type { HistoryFiles } from '../service/history/files.js'

const done = (): Promise<void> => Promise.resolve()

/** The node never restarts and has no peer that could need a snapshot, so nothing that it writes is read again. */
export const DISCARDING_DISK: Disk = {
  write: done,
  writeNow: () => true,
  stage: done,
  compact: done,
  openSnapshot: () => Promise.reject(new Error('a test cluster has no snapshots')),
}

export const DISCARDING_EVIDENCE_FILE: EvidenceFile = {
  read: () => Promise.resolve(Buffer.alloc(0)),
  write: () => undefined,
  sync: done,
}

export function historyFilesInMemory(): HistoryFiles {
  const files = new Map<string, Buffer>()
  return {
    list: () => Promise.resolve([...files.keys()]),
    read: (name) => Promise.resolve(files.get(name)),
    write(name, offset, bytes) {
      files.set(name, Buffer.concat([files.get(name)?.subarray(0, offset) ?? Buffer.alloc(0), bytes]))
      return done()
    },
    remove: (name) => Promise.resolve(void files.delete(name)),
    freeBytes: () => Promise.resolve(Infinity),
  }
}

/** The client that has a journal open. */
interface JournalUser {
  readonly isAlive: boolean
  newKey(): string
}

/** The journals of a cluster's workers, by folder. A journal outlasts a crash, so that a test can restart its worker. */
export class Journals {
  private readonly folders = new Map<string, { identity: string; records: Map<string, string>; user?: JournalUser }>()

  open(path: string, user: JournalUser): Journal {
    const folder = getOrAdd(this.folders, path, () => ({
      identity: user.newKey(),
      records: new Map(),
      user: undefined,
    }))
    if (folder.user?.isAlive) throw new PetrelError('INVALID', `the journal ${quote(path)} is in use by another worker`)
    folder.user = user
    const { identity, records } = folder
    let isOpen = true
    // The handlers of a crashed client go on running in the test's process, and must leave no trace.
    const change = (write: () => unknown): Promise<void> => Promise.resolve(void (isOpen && user.isAlive && write()))
    return {
      identity,
      entries: [...records.values()].map((text) => JSON.parse(text) as Entry),
      damage: [],
      save: (entry) => change(() => records.set(entry.id.join(), JSON.stringify(entry))),
      remove: (entry) => change(() => records.delete(entry.id.join())),
      close: () =>
        change(() => {
          isOpen = false
          folder.user = undefined
        }),
    }
  }
}
