import { rmSync } from 'node:fs'

/**
 * Removes a folder to which a running process may still add files, as a node does when it marks its data as damaged.
 * The `maxRetries` of `rmSync` is no help here, because it repeats only the last step and never lists the folder again.
 */
export function removeFolderInUse(folder: string): void {
  for (;;) {
    try {
      return rmSync(folder, { recursive: true, force: true })
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOTEMPTY') throw error
    }
  }
}
