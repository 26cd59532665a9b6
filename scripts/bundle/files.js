// Each step of the build returns its files as an object that maps paths to contents. This module writes them.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'

/** Makes Node and TypeScript read the `.js` and `.d.ts` files of a folder as CommonJS. */
export const COMMONJS_MANIFEST = '{ "type": "commonjs" }\n'

/** Removes each file under the folder whose relative path is not wanted, so that nothing stale gets packed. */
export function removeUnwanted(folder, isWanted) {
  if (!existsSync(folder)) return
  for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name)
    if (entry.isFile() && !isWanted(relative(folder, path))) rmSync(path)
  }
}

/** Makes the folder hold exactly these files. An unchanged file is left alone, since a program may be reading it. */
export function writeFolder(folder, files) {
  removeUnwanted(folder, (name) => Object.hasOwn(files, name))
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name)
    if (existsSync(path) && readFileSync(path).equals(Buffer.from(content))) continue
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, content)
  }
}
