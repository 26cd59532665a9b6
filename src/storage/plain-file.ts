// Implements `PlainFile` on the real file system, and times its syncs.
import { fdatasyncSync, writeSync } from 'node:fs'
import { open } from 'node:fs/promises'
import type { PlainFile } from './backend.js'

/** A file counts as quick once `syncs` syncs in a row have each taken less than `ms`. */
const QUICK = { syncs: 32, ms: 20 }

export async function openPlainFile(path: string, flags: 'w' | 'r+'): Promise<PlainFile> {
  const file = await open(path, flags)
  let quickSyncs = 0
  const synced = (began: number): void => {
    quickSyncs = performance.now() - began < QUICK.ms ? quickSyncs + 1 : 0
  }
  return {
    read: () => file.readFile(),
    // The write is synchronous because it only reaches the page cache. A trip through the thread pool would cost more.
    write(bytes, offset) {
      const written = writeSync(file.fd, bytes, 0, bytes.length, offset)
      if (written < bytes.length) throw new Error(`only ${written} of ${bytes.length} bytes were written to ${path}`)
    },
    sync() {
      const began = performance.now()
      return file.datasync().then(() => synced(began))
    },
    isQuick: () => quickSyncs >= QUICK.syncs,
    syncNow() {
      const began = performance.now()
      fdatasyncSync(file.fd)
      synced(began)
    },
    close: () => file.close(),
  }
}
