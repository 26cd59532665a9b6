import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** A folder outside the checkout that goes when the test ends. */
export async function temporaryFolder(t) {
  const folder = await mkdtemp(join(tmpdir(), 'petrel-test-'))
  t.teardown(() => rm(folder, { recursive: true, force: true }))
  return folder
}
