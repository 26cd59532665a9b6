import { mkdir } from 'node:fs/promises'
import { connectOn } from '../client/connect.js'
import { systemPlatform } from '../client/system-platform.js'
import type { NodeConfig } from '../node/config.js'
import { readRunFile } from '../node/run-files.js'
import { replaceMember } from '../setup/add-member.js'
import { accessOf } from '../setup/node-access.js'
import { writeMarker } from '../storage/folder-status.js'

const RETRY_FOR_MS = 5000

/**
 * Asks the other members to replace a stopped node's member with a new one. Returns undefined if the node has been
 * removed from the cluster, and so must stay out. `neighbours` are further endpoints to try.
 */
export async function replaceThroughQuorum(
  config: NodeConfig,
  neighbours: string[],
  stop: AbortSignal,
): Promise<{ memberId: number; setAside: string | undefined } | undefined> {
  const { name, folder, dataFolder, own, members, seeds } = config
  const moved = [...members.values()].flatMap(({ endpoint }) => endpoint ?? [])
  const known = new Set([...moved, ...(readRunFile(folder, 'endpoints') ?? []), ...neighbours, ...seeds])
  known.delete(own.endpoint)
  if (known.size === 0) throw new Error('it knows of no other member; list their endpoints under seeds in node.yaml')
  if (config.cluster === undefined) throw new Error('node.yaml does not say which cluster it is of')
  const options = { endpoints: [...known], ...(await accessOf(config)), retryFor: RETRY_FOR_MS, maxStall: 0 }
  const client = await connectOn({ ...systemPlatform, completeAccess: undefined }, options)
  const close = (): void => void client.close()
  stop.addEventListener('abort', close)
  try {
    const view = await client.admin.members()
    if (view.cluster !== config.cluster) throw new Error('the nodes that answer are of another cluster')
    const old = view.members.find(({ id, state }) => id === name && state !== 'leaving')
    // The name may now belong to a replacement on another host, which this watchdog must not displace.
    if (old && old.endpoint !== own.endpoint) throw new Error(`the member ${name} is at ${old.endpoint}, and not here`)
    if (old)
      return { memberId: view.lastId + 1, setAside: await replaceMember(client.admin, view, config, old.memberId) }
    await mkdir(dataFolder, { recursive: true })
    await writeMarker(dataFolder, 'removed', 'this node was removed from its cluster while it was down')
    return undefined
  } finally {
    stop.removeEventListener('abort', close)
    await client.close()
  }
}
