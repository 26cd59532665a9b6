// Reads and writes the files that a node and its watchdog leave for each other in `run/`, beside node.yaml. The files
// hold no replicated data.
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { z } from 'zod'
import { addressSchema } from '../api/admin.js'

const running = { pid: z.int().min(1), stamp: z.string() }

const RUN_FILES = {
  /** The node's process. `found` is present once the node has checked its data. */
  node: z.object({ ...running, found: z.object({ checkpoint: z.int(), entries: z.int() }).optional() }),
  /**
   * The watchdog's process. `revive` holds the flags with which the node restarts it, unless something else does that.
   */
  watchdog: z.object({ ...running, revive: z.array(z.string()).optional() }),
  recoveries: z.object({ count: z.int(), at: z.number(), reason: z.string() }),
  /** The members' endpoints, at which the watchdog finds the cluster when this node's data is gone. */
  endpoints: z.array(addressSchema),
}

type Name = keyof typeof RUN_FILES
export type RunFile<N extends Name> = z.infer<(typeof RUN_FILES)[N]>

/** The pid file is meant for operators and their scripts. */
export const pidFileOf = (folder: string): string => join(folder, 'pid')
export const runFolderOf = (folder: string): string => join(folder, 'run')
const pathOf = (folder: string, name: Name): string => join(runFolderOf(folder), `${name}.json`)

/** Returns the contents of a run file, or undefined if the file is missing or damaged. */
export function readRunFile<N extends Name>(folder: string, name: N): RunFile<N> | undefined {
  try {
    const runFile = JSON.parse(readFileSync(pathOf(folder, name), 'utf8')) as { folder?: string }
    // The file names its own folder, so that a copy of a folder does not take over the processes of the original.
    if (name !== 'endpoints' && runFile.folder !== realpathSync(folder)) return undefined
    return RUN_FILES[name].parse(runFile) as RunFile<N>
  } catch {
    return undefined
  }
}

/**
 * Replaces a run file atomically. Returns false if that fails, as when the disk is full or the folder has been deleted.
 */
export function writeRunFile<N extends Name>(folder: string, name: N, runFile: RunFile<N>): boolean {
  const draft = `${pathOf(folder, name)}.${process.pid}`
  try {
    if (!existsSync(runFolderOf(folder))) mkdirSync(runFolderOf(folder))
    writeFileSync(draft, JSON.stringify(name === 'endpoints' ? runFile : { ...runFile, folder: realpathSync(folder) }))
    renameSync(draft, pathOf(folder, name))
    return true
  } catch {
    rmSync(draft, { force: true })
    return false
  }
}

export function removeRunFile(folder: string, name: Name): void {
  rmSync(pathOf(folder, name), { force: true })
}
