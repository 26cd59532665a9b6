// Tells whether a data folder can be used, and classifies the errors of opening one. A folder that is damaged or whose
// member was removed gets a marker file, so that no later start can overlook the fact.
import { existsSync, readFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { CorruptionError } from '../base/corruption.js'

export type FolderMarker = 'damaged' | 'removed'

/** The reason in the `removed` marker that `petrel recover` leaves in the folder that it has read. */
export const RECOVERED_FROM = 'a new cluster has been recovered from this node, so it must not run again'

export interface FolderStatus {
  is: FolderMarker | 'missing' | 'present'
  reason: string
}

/** These errors are problems of the host. The data is intact, and can be used once they are fixed. */
const HOST_ERRORS = /No space|quota|Permission denied|not permitted|Read-only|Too many open|allocate memory|too large/i

/**
 * Returns the folder's status without reading its data, so a folder that is `present` may still prove to be damaged.
 */
export function folderStatusOf(folder: string): FolderStatus {
  for (const is of ['removed', 'damaged'] as const) {
    if (existsSync(join(folder, is))) return { is, reason: readFileSync(join(folder, is), 'utf8').trim() }
  }
  return existsSync(join(folder, 'db'))
    ? { is: 'present', reason: '' }
    : { is: 'missing', reason: 'it holds no Petrel data' }
}

/**
 * Writes a marker file. A failure is ignored: if the folder is gone or the disk is full, the next start finds that out
 * itself.
 */
export async function writeMarker(folder: string, marker: FolderMarker, reason: string): Promise<void> {
  await writeFile(join(folder, marker), `${reason}\n`, { flush: true }).catch(() => undefined)
}

function causesOf(error: unknown): (Error & { code?: unknown })[] {
  return error instanceof Error ? [error, ...causesOf(error.cause)] : []
}

export const rootCauseOf = (error: unknown): unknown => causesOf(error).at(-1) ?? error

export const isLocked = (error: unknown): boolean => causesOf(error).some(({ code }) => code === 'LEVEL_LOCKED')

export function isCorruption(error: unknown): boolean {
  return causesOf(error).some((cause) => cause instanceof CorruptionError || cause.code === 'LEVEL_CORRUPTION')
}

/**
 * Returns whether an error at start-up means damage, which LevelDB may also report as a file that it cannot find or
 * read.
 */
export function isUnreadable(error: unknown): boolean {
  const causes = causesOf(error)
  if (isLocked(error) || causes.some(({ message }) => HOST_ERRORS.test(message))) return false
  return causes.some(({ code }) => /^(LEVEL_|ENOENT$|EIO$)/.test(String(code)))
}
