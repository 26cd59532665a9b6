import { existsSync } from 'node:fs'
import { mkdir, symlink } from 'node:fs/promises'
import { delimiter, dirname, join } from 'node:path'
import { Child, PETREL } from '#chaos/process/child.js'

/** The options of a test that is skipped unless all of these are on the PATH. */
export function needing(...programs) {
  const folders = process.env.PATH.split(delimiter)
  const missing = programs.filter((program) => !folders.some((folder) => existsSync(join(folder, program))))
  return { skip: missing.length > 0 && `${missing.join(', ')} not installed` }
}

/** Resolves to what it printed. */
export async function outputOf(child) {
  const { status, stdout, stderr } = await child.result()
  if (status !== 0) throw new Error(`${child.process.spawnargs.join(' ')} ended with ${status}: ${stdout}${stderr}`)
  return stdout
}

export const succeed = (command, options) => outputOf(new Child(command, options))

/** Makes the folder `bin`, and returns a PATH on which `petrel` is this checkout's. */
export async function pathWithPetrel(bin) {
  const [node, main] = PETREL
  await mkdir(bin)
  await symlink(main, join(bin, 'petrel'))
  return [bin, dirname(node), process.env.PATH].join(delimiter)
}
