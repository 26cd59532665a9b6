// Repairs a database that release 0.1.0 wrote. That release held snapshots across writes, so it may have left the
// versions of a key split across two table files of one level. The next compaction could then bring a deleted row back:
// see level-database.ts.
import type { ClassicLevel } from 'classic-level'

/** Matches a line in LevelDB's list of table files whose last key is also the first key of the next line. */
const SPLIT_KEY = / \.\. '(.*)' @ \d+ : \d\]\n(?= \d+:\d+\['\1' @ )/g
const AS_BYTES = { keyEncoding: 'buffer', valueEncoding: 'buffer' }

/**
 * LevelDB's list has `\xNN` for each byte that is not printable ASCII. A key's own backslashes are JSON's escapes, and
 * stay.
 */
function unescapeKey(text: string): Buffer {
  const unescaped = text.replace(/\\\\|\\x([0-9a-f]{2})/g, (pair, hex?: string) =>
    hex === undefined ? pair : String.fromCharCode(parseInt(hex, 16)),
  )
  return Buffer.from(unescaped, 'latin1')
}

/**
 * Writes each split key again, with the value or the deletion that it has now. The new version hides the old ones, and
 * the compaction that takes it into their level has to take both files.
 */
export async function rewriteSplitKeys(db: ClassicLevel): Promise<void> {
  for (const [, text = ''] of db.getProperty('leveldb.sstables').matchAll(SPLIT_KEY)) {
    const key = unescapeKey(text)
    const value = await db.get<Buffer, Buffer>(key, AS_BYTES)
    const options = { ...AS_BYTES, sync: true }
    await (value === undefined ? db.del(key, options) : db.put(key, value, options))
  }
}
