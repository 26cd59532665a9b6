// A worker's journal in LevelDB. LevelDB is loaded only for a worker that is given a `journal` folder.
import { mkdir } from 'node:fs/promises'
import type { Level } from 'level'
import { PetrelError, quote } from '../../api/errors.js'
import { messageOf } from '../../base/assert.js'
import { hasValidChecksum, withChecksum, verifyChecksum } from '../../base/checksum.js'
import { flushDriveCache, PRIVATE_FOLDER } from '../../base/files.js'
import { loadOptionalPeer } from '../optional-peer.js'
import type { Entry, Journal } from './journal.js'

const FORMAT = 1
const HEADER = 'header'

interface Header {
  format: number
  identity: string
}

const keyOf = ({ id }: Entry): string => `task:${id.join('/')}`

/** Opens or creates the journal. The folder stays locked until the journal is closed. */
export async function openLevelJournal(folder: string): Promise<Journal> {
  const unusable = (problem: string): PetrelError => new PetrelError('INVALID', `journal: ${quote(folder)} ${problem}`)
  const level = loadOptionalPeer('level') as { Level: typeof Level } | undefined
  if (!level) throw unusable('needs the package "level", which is not installed; run "npm install level"')
  const db = await open(level.Level, folder).catch((error: Error & { cause?: { code?: string } }) => {
    const isLocked = error.cause?.code === 'LEVEL_LOCKED'
    throw unusable(isLocked ? 'is in use by another worker' : `cannot be opened: ${messageOf(error.cause ?? error)}`)
  })
  try {
    // This is the only iterator, and it is closed before the first write. An iterator that stays open across writes can
    // make LevelDB 1.20 bring deleted rows back.
    const records = new Map(await db.iterator().all())
    if (records.size === 0) {
      records.set(HEADER, withChecksum(HEADER, JSON.stringify({ format: FORMAT, identity: crypto.randomUUID() })))
      await db.put(HEADER, records.get(HEADER) ?? '', { sync: true })
    }
    if (!hasValidChecksum(HEADER, records.get(HEADER) ?? '')) throw unusable('is damaged, or holds something else')
    const { format, identity } = JSON.parse(verifyChecksum(HEADER, records.get(HEADER))) as Header
    if (format !== FORMAT) throw unusable(`has format ${format}, so upgrade this worker`)
    records.delete(HEADER)
    const journal = new LevelJournal(db, identity)
    for (const [key, sealed] of records) {
      if (hasValidChecksum(key, sealed)) journal.entries.push(JSON.parse(verifyChecksum(key, sealed)) as Entry)
      else {
        journal.damage.push(unusable(`has a damaged entry ${quote(key)}, whose task will run again`))
        await db.del(key)
      }
    }
    // The identity and the entries may be only in the drive's cache, and the worker is about to act on them.
    await flushDriveCache(folder)
    return journal
  } catch (error) {
    await db.close()
    throw error
  }
}

async function open(Database: typeof Level, folder: string): Promise<Level> {
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER })
  const db = new Database(folder)
  await db.open()
  return db
}

class LevelJournal implements Journal {
  readonly entries: Entry[] = []
  readonly damage: Error[] = []
  /**
   * LevelDB may reorder concurrent batches, so only one is in flight, and the next gathers all changes that come
   * meanwhile.
   */
  private last: Promise<unknown> = Promise.resolve()
  private next: { changes: Map<string, string | undefined>; written: Promise<void> } | undefined

  constructor(
    private readonly db: Level,
    readonly identity: string,
  ) {}

  save(entry: Entry): Promise<void> {
    return this.write(keyOf(entry), withChecksum(keyOf(entry), JSON.stringify(entry)))
  }

  remove(entry: Entry): Promise<void> {
    return this.write(keyOf(entry), undefined)
  }

  async close(): Promise<void> {
    await this.last
    await this.db.close()
  }

  private write(key: string, value: string | undefined): Promise<void> {
    if (!this.next) {
      const changes = new Map<string, string | undefined>()
      this.next = { changes, written: this.last.then(() => this.flush(changes)) }
      this.last = this.next.written.catch(() => undefined)
    }
    this.next.changes.set(key, value)
    return this.next.written
  }

  private async flush(changes: Map<string, string | undefined>): Promise<void> {
    this.next = undefined
    const batch = this.db.batch()
    for (const [key, value] of changes) void (value === undefined ? batch.del(key) : batch.put(key, value))
    await batch.write({ sync: true })
    await flushDriveCache(this.db.location)
  }
}
