import { existsSync } from 'node:fs'
import { readdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { ClassicLevel } from 'classic-level'
import { isLocked } from './folder-status.js'

/**
 * Takes a lock that the system frees when this process ends, however it ends. Node has no call for that, and LevelDB
 * holds one on its folder. Resolves to the function that frees it, or to undefined if another process has it.
 */
export async function tryLock(folder: string): Promise<(() => Promise<void>) | undefined> {
  const db = new ClassicLevel(folder)
  try {
    await db.open()
  } catch (error) {
    if (isLocked(error)) return undefined
    // The lock's database holds no data, so if it is damaged, its files can simply be deleted.
    for (const name of await readdir(folder)) if (name !== 'LOCK') await rm(join(folder, name), { force: true })
    await db.open()
  }
  return () => db.close()
}

/** Returns whether another process holds the lock. The check takes the lock for a moment if it is free. */
export async function isHeld(folder: string): Promise<boolean> {
  if (!existsSync(folder)) return false
  const unlock = await tryLock(folder)
  await unlock?.()
  return unlock === undefined
}
