import { open, rename, rm, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'

export const PRIVATE_FILE = 0o600
export const PRIVATE_FOLDER = 0o700

/** Syncs a folder, so that files that were created or renamed in it survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  const handle = await open(path)
  await handle.sync().finally(() => handle.close())
}

/**
 * Call this after a synced write to the LevelDB in `folder`. LevelDB 1.20 syncs with fsync, which on macOS leaves the
 * data in the drive's cache. Node syncs with F_FULLFSYNC there, which makes the drive store all that it has cached.
 */
export async function flushDriveCache(folder: string): Promise<void> {
  if (process.platform === 'darwin') await syncFolder(folder)
}

/**
 * Replaces a file atomically: a reader, or a restart after a crash, finds either the old content or the new. `check` is
 * given the path of the new content first, and may refuse it by throwing.
 */
export async function replaceFile(
  path: string,
  content: Parameters<typeof writeFile>[1],
  { mode, check }: { mode?: number; check?: (draft: string) => Promise<unknown> } = {},
): Promise<void> {
  const draft = `${path}.${process.pid}.new`
  try {
    await writeFile(draft, content, { mode, flush: true })
    await check?.(draft)
    await rename(draft, path)
  } finally {
    await rm(draft, { force: true })
  }
  await syncFolder(dirname(path))
}

/** Renames a file or folder by appending the reason and the time, and returns the new path. */
export async function setAside(path: string, reason: string): Promise<string> {
  const aside = `${path}.${reason}-${new Date().toISOString().replace(/[-:.]/g, '')}`
  await rename(path, aside)
  return aside
}
