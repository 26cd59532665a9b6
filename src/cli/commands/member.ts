import { join } from 'node:path'
import { parseAddress } from '../../api/address.js'
import { type MembersView, nodeTokenName } from '../../api/admin.js'
import { isRunning } from '../../base/processes.js'
import { isLoopback } from '../../node/config.js'
import { readRunFile } from '../../node/run-files.js'
import { checkAliases, localNodeAddress, numberOf, parseNodeAddress, type NodeAddress } from '../../setup/addresses.js'
import { FILES } from '../../setup/layout.js'
import { accessFrom, withClient } from '../cluster-access.js'
import type { ClientFlags } from '../options.js'
import { report, shellWord, table } from '../output.js'

type AddFlags = ClientFlags & { dir: string; alias?: string[]; insecure?: boolean }

export async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.admin.members()), flags.json, ({ leader, members }) =>
    table(
      ['NODE', 'MEMBER ID', 'STATE', 'LEADS', 'CLIENTS', 'PEERS'],
      members.map(({ id, memberId, state, endpoint, peer }) => [id, memberId, state, id === leader, endpoint, peer]),
    ),
  )
}

export async function add(node: string | undefined, flags: AddFlags): Promise<void> {
  const { dir, insecure } = flags
  const aliases = checkAliases(flags.alias)
  const access = await accessFrom(flags)
  const [tls, tokens] = [access.tls !== undefined, access.token !== undefined]
  const { provisionMember } = await import('../../setup/add-member.js')
  const added = await withClient(flags, async ({ admin }) => {
    const view = await admin.members()
    const nodeAddress = placeOf(node, view)
    if (!isLoopback(nodeAddress.endpoint) && !(tls && tokens) && !insecure) {
      throw new Error('any address but loopback needs TLS and tokens, which this command is not using, or --insecure')
    }
    return { ...nodeAddress, ...(await provisionMember(admin, view, { dir, nodeAddress, tls, tokens, aliases })) }
  })
  const config = join(added.folder, FILES.config)
  const start = isLoopback(added.endpoint)
    ? `To start it: petrel serve --config ${shellWord(config)}`
    : 'Move that folder to its host, keep no copy, and run there: petrel watchdog --config FOLDER/node.yaml'
  report({ ...added, config }, flags.json, ({ name, folder, certified }) => [
    `${name} is a learner, with its key and config in ${folder}. It gets its vote once it has caught up.`,
    ...(certified
      ? []
      : [`${dir} has no ${FILES.caKey}, so put ${FILES.cert}, ${FILES.key} and ${FILES.ca} there yourself.`]),
    isRunning(readRunFile(dir, 'watchdog'))
      ? 'The watchdog is starting it.'
      : `No watchdog runs in ${dir}, which --dir chooses. ${start}`,
  ])
}

/** A name alone, or nothing, is a node on loopback with the ports that `petrel up` would give it. */
function placeOf(node: string | undefined, { members }: MembersView): NodeAddress {
  const next = `n${Math.max(0, ...members.map(({ id }) => numberOf(id) ?? 0)) + 1}`
  if (node !== undefined && /[=:.]/.test(node)) return parseNodeAddress(node, next)
  const local = members.find(({ id, endpoint }) => numberOf(id) && isLoopback(endpoint))
  if (!local) throw new Error('say where the node is: write NAME=HOST or NAME=HOST:PORT')
  return localNodeAddress(node ?? next, parseAddress(local.endpoint).port - (numberOf(local.id) ?? 1) + 1)
}

export async function remove(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, async ({ admin }) => {
    await admin.removeMember(name)
    const tokens = await admin.listTokens()
    for (const { id, name: tokenName } of tokens) if (tokenName === nodeTokenName(name)) await admin.revokeToken(id)
  })
  report({ removed: name }, flags.json, () => [`${name} has been removed. It stops when it hears so.`])
}

export async function transfer(to: string | undefined, flags: ClientFlags): Promise<void> {
  const leader = await withClient(flags, (client) => client.admin.transferLeadership(to))
  report({ leader }, flags.json, () => [`${leader} leads`])
}
