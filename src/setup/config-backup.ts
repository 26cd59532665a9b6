import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { PRIVATE_FOLDER } from '../base/files.js'
import { runFolderOf } from '../node/run-files.js'
import { folderStatusOf } from '../storage/folder-status.js'
import { configFileOf, FILES, nodesIn } from './layout.js'

/**
 * Keeps a copy of each node.yaml, and restores any that is missing. A node whose whole folder was wiped can then be
 * replaced like one that has only lost its data. Returns the names of the nodes that have not been removed.
 */
export function syncConfigBackups(dir: string): string[] {
  const backups = join(runFolderOf(dir), 'configs')
  const copy = (from: string, folder: string, name: string): void => {
    try {
      const text = readFileSync(from, 'utf8')
      if (existsSync(join(folder, name)) && readFileSync(join(folder, name), 'utf8') === text) return
      mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER })
      writeFileSync(join(folder, name), text)
    } catch {
      // The disk is full, or the folder is being deleted. The nodes run without the copies.
    }
  }
  for (const name of existsSync(backups) ? readdirSync(backups) : []) {
    if (!existsSync(configFileOf(dir, name))) copy(join(backups, name), join(dir, name), FILES.config)
  }
  return nodesIn(dir).filter((name) => {
    const removed = folderStatusOf(join(dir, name, FILES.data)).is === 'removed'
    if (removed) rmSync(join(backups, name), { force: true })
    else copy(configFileOf(dir, name), backups, name)
    return !removed
  })
}
