// Adds a member to a running cluster. The member's data folder is created only after its id has been committed.
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { parseAddress } from '../api/address.js'
import { nodeTokenName } from '../api/admin.js'
import type { ChangedMembers, MembersView } from '../api/views/cluster.js'
import { PRIVATE_FOLDER, setAside, syncFolder } from '../base/files.js'
import type { Admin } from '../client/admin.js'
import type { NodeConfig } from '../node/config.js'
import type { Membership } from '../raft/types.js'
import { createDataFolder } from '../storage/data-folder.js'
import { folderStatusOf } from '../storage/folder-status.js'
import { generateNodeKey } from '../transport/keys.js'
import type { NodeAddress } from './addresses.js'
import { joiningMemberState } from './initial-state.js'
import { FILES } from './layout.js'
import { readAuthority, writeCertificate, writeNodeFiles } from './node-files.js'

export interface AddMemberPlan {
  dir: string
  nodeAddress: NodeAddress
  tls: boolean
  tokens: boolean
  aliases: string[]
}

/**
 * Adds the member to the cluster, and then creates its data folder. Each call generates a new private key, which is
 * written only to that folder, so two folders can never be made for one member.
 */
async function admit(
  admin: Admin,
  view: MembersView,
  nodeAddress: NodeAddress,
  dataFolder: string,
  replaces?: number,
): Promise<ChangedMembers> {
  const { privateKey, key } = await generateNodeKey()
  const changed = await admin.addMember(view, { ...nodeAddress, key }, replaces)
  const identity = { cluster: changed.cluster, id: view.lastId + 1, name: nodeAddress.name }
  await createDataFolder(
    dataFolder,
    identity,
    privateKey,
    joiningMemberState(JSON.parse(changed.admission) as Membership),
  )
  return changed
}

/** Adds a member and writes its folder, `dir/NAME`. `certified` is false if the operator must supply a certificate. */
export async function provisionMember(
  admin: Admin,
  view: MembersView,
  { dir, nodeAddress, tls, tokens, aliases }: AddMemberPlan,
): Promise<{ folder: string; certified: boolean }> {
  const { name, endpoint } = nodeAddress
  const folder = join(dir, name)
  if (view.members.some(({ id }) => id === name)) throw new Error(`${name} is a member already`)
  if (existsSync(folder) && folderStatusOf(join(folder, FILES.data)).is !== 'removed') {
    throw new Error(`${folder} exists already; move it away, or choose another name or --dir`)
  }
  // The draft folder and the certificate come first, so that a problem on this host shows before the cluster changes.
  const draft = join(dir, `.adding-${randomUUID()}`)
  await mkdir(draft, { recursive: true, mode: PRIVATE_FOLDER })
  try {
    const authority = tls ? await readAuthority(dir) : undefined
    if (authority) await writeCertificate(draft, authority, name, [parseAddress(endpoint).host, ...aliases])
    const changed = await admit(admin, view, nodeAddress, join(draft, FILES.data))
    const token = tokens ? await admin.createToken(nodeTokenName(name), { kind: 'node', node: name }) : undefined
    const endpoints = changed.members.map((member) => member.endpoint)
    const { cluster } = changed
    await writeNodeFiles(draft, { cluster, nodeAddress, endpoints, moved: movedIn(changed), tls, token: token?.secret })
    if (existsSync(folder)) await rename(folder, join(dir, `.${name}.removed-${Date.now()}`))
    await rename(draft, folder)
    await syncFolder(dir)
    return { folder, certified: !tls || authority !== undefined }
  } finally {
    await rm(draft, { recursive: true, force: true })
  }
}

/** Returns the members whose addresses have changed since they joined. */
function movedIn({ members, admission }: ChangedMembers): Record<string, Omit<NodeAddress, 'name'>> {
  const joined = new Map((JSON.parse(admission) as Membership).members.map((member) => [member.id, member]))
  const moved = members.filter(({ memberId, endpoint, peer }) => {
    const then = joined.get(memberId)
    return then?.endpoint !== endpoint || then.peer !== peer
  })
  return Object.fromEntries(moved.map(({ id, endpoint, peer }) => [id, { endpoint, peer }]))
}

/** Gives a stopped node a new member id and an empty data folder. Returns where the old data was moved to, if any. */
export async function replaceMember(
  admin: Admin,
  view: MembersView,
  { name, own, dataFolder }: NodeConfig,
  replaces: number,
): Promise<string | undefined> {
  const draft = `${dataFolder}.new`
  await rm(draft, { recursive: true, force: true })
  await admit(admin, view, { name, ...own }, draft, replaces)
  const aside = existsSync(dataFolder) ? await setAside(dataFolder, 'damaged') : undefined
  await rename(draft, dataFolder)
  await syncFolder(dirname(dataFolder))
  return aside
}
