import { join } from 'node:path'
import { bootstrapState } from '#src/setup/initial-state.js'
import { createDataFolder } from '#src/storage/data-folder.js'
import { membersOf } from './raft-group.js'
import { temporaryFolder } from './temporary.js'

export const GENESIS = bootstrapState(membersOf([1]))
export const { membership } = GENESIS.base
export const MEMBER = { cluster: 'c', id: 1, name: 'n1' }

export async function founded(t) {
  const folder = join(await temporaryFolder(t), 'data')
  await createDataFolder(folder, MEMBER, new Uint8Array(4), GENESIS)
  return folder
}
