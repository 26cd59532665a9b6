// What has become of a data folder. A verdict is left in it as a file, so that no later start can overlook it.
import { existsSync, readFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { CorruptionError } from '../base/corruption.js'

export type FolderMarker = 'damaged' | 'removed'

/** The reason in the verdict `removed` that `petrel recover` leaves on the folder that it has read. */
export const RECOVERED_FROM = 'a new cluster has been recovered from this node, so it must not run again'

export interface FolderStatus {
  is: FolderMarker | 'missing' | 'present'
  reason: string
}

/** These are the host's troubles, and the data is fine once they are put right. */
const HOST_ERRORS = /No space|quota|Permission denied|not permitted|Read-only|Too many open|allocate memory|too large/i

/** It looks at no data, so what is `present` may yet prove damaged. */
export function folderStatusOf(folder: string): FolderStatus {
  for (const is of ['removed', 'damaged'] as const) {
    if (existsSync(join(folder, is))) return { is, reason: readFileSync(join(folder, is), 'utf8').trim() }
  }
  return existsSync(join(folder, 'db'))
    ? { is: 'present', reason: '' }
    : { is: 'missing', reason: 'it holds no Petrel data' }
}

/** The folder may be gone, or the disk full, and then the next start finds the trouble for itself. */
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

/** At a start, LevelDB also reports damage as a file that it cannot find or read. */
export function isUnreadable(error: unknown): boolean {
  const causes = causesOf(error)
  if (isLocked(error) || causes.some(({ message }) => HOST_ERRORS.test(message))) return false
  return causes.some(({ code }) => /^(LEVEL_|ENOENT$|EIO$)/.test(String(code)))
}
