// The last release, built from this repository's history, for the drills that run it beside the present code.
import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { succeed } from './programs.js'

const RELEASED_COMMIT = 'f95cc3a3c8602d2f72ac50b9e219d57b726a004e'
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'petrel-releases')

/** The options of a test that is skipped where the history lacks the release, as in a tarball or a shallow clone. */
export function needingRelease() {
  const { status } = spawnSync('git', ['cat-file', '-e', `${RELEASED_COMMIT}^{commit}`])
  return { skip: status !== 0 && `the released commit ${RELEASED_COMMIT.slice(0, 7)} is not in the git history` }
}

/** Builds in a scratch folder and renames it, so that an interrupted build never passes for a finished one. */
async function buildInto(folder) {
  await mkdir(CACHE, { recursive: true })
  const scratch = await mkdtemp(`${folder}-`)
  try {
    const archive = join(scratch, 'source.tar')
    await succeed(['git', 'archive', '--output', archive, RELEASED_COMMIT])
    await succeed(['tar', '-xf', archive], { cwd: scratch })
    // The release's build script first installs the dependencies from the release's own lock file.
    await succeed([process.execPath, 'scripts/build.js'], { cwd: scratch })
    await rename(scratch, folder).catch((error) => {
      // Another drill has finished the same build first.
      if (error.code !== 'ENOTEMPTY') throw error
    })
  } finally {
    await rm(scratch, { recursive: true, force: true })
  }
}

/** Builds the release unless it is cached. `petrel` is its command, and `load` imports a module of its `src`. */
export async function buildRelease() {
  const folder = join(CACHE, RELEASED_COMMIT)
  if (!existsSync(folder)) await buildInto(folder)
  const compiled = (path) => join(folder, 'dist/src', path)
  return {
    petrel: [process.execPath, compiled('cli/main.js')],
    load: (path) => import(pathToFileURL(compiled(path)).href),
  }
}
