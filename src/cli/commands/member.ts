// `petrel member` lists and changes the members of a running cluster.
import { join } from 'node:path'
import type { Command } from 'commander'
import { parseAddress } from '../../api/address.js'
import { nodeTokenName } from '../../api/admin.js'
import type { MembersView } from '../../api/views/cluster.js'
import { isRunning } from '../../base/processes.js'
import { isLoopback } from '../../node/config.js'
import { readRunFile } from '../../node/run-files.js'
import { checkAliases, localNodeAddress, numberOf, parseNodeAddress, type NodeAddress } from '../../setup/addresses.js'
import { FILES } from '../../setup/layout.js'
import { accessFrom, withClient } from '../cluster-access.js'
import { addVerb, ALIAS_OPTION, type ClientFlags, DEFAULT_DIR, INSECURE_OPTION, NODES_HELP } from '../options.js'
import { report, shellWord, table } from '../output.js'

type AddFlags = ClientFlags & { dir: string; alias?: string[]; insecure?: boolean }

export function defineMember(member: Command): void {
  addVerb(member, 'list', 'list the members').action(list)
  addVerb(member, 'add [node]', 'add a learner, and write its key and config; it votes once it has caught up')
    .option('--dir <folder>', "where to write the new node's folder", DEFAULT_DIR)
    .option(...ALIAS_OPTION)
    .option(...INSECURE_OPTION)
    .addHelpText(
      'after',
      `${NODES_HELP}\nIf the cluster is on loopback, give only a name such as n4, or leave the node out.`,
    )
    .action(add)
  addVerb(member, 'remove <name>', 'remove a member, unless the rest would have no majority').action(remove)
  addVerb(member, 'transfer [name]', 'hand leadership to a voter').action(transfer)
}

async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.admin.members()), flags.json, ({ leader, members }) =>
    table(
      ['NODE', 'MEMBER ID', 'STATE', 'LEADS', 'CLIENTS', 'PEERS'],
      members.map(({ id, memberId, state, endpoint, peer }) => [id, memberId, state, id === leader, endpoint, peer]),
    ),
  )
}

async function add(node: string | undefined, flags: AddFlags): Promise<void> {
  const { dir, insecure } = flags
  const aliases = checkAliases(flags.alias)
  const access = await accessFrom(flags)
  const [tls, tokens] = [access.tls !== undefined, access.token !== undefined]
  const { provisionMember } = await import('../../setup/add-member.js')
  const added = await withClient(flags, async ({ admin }) => {
    const view = await admin.members()
    const nodeAddress = addressOf(node, view)
    if (!isLoopback(nodeAddress.endpoint) && !(tls && tokens) && !insecure) {
      throw new Error(
        'a node beyond loopback needs TLS and tokens, and this command is not using both; to add it anyway, give --insecure',
      )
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

/**
 * Returns the new node's addresses. Without a host, the node is on loopback, with the ports that `petrel up` would give
 * it.
 */
function addressOf(node: string | undefined, { members }: MembersView): NodeAddress {
  const next = `n${Math.max(0, ...members.map(({ id }) => numberOf(id) ?? 0)) + 1}`
  if (node !== undefined && /[=:.]/.test(node)) return parseNodeAddress(node, next)
  const local = members.find(({ id, endpoint }) => numberOf(id) && isLoopback(endpoint))
  if (!local) throw new Error('say where the node is: write NAME=HOST or NAME=HOST:PORT')
  return localNodeAddress(node ?? next, parseAddress(local.endpoint).port - (numberOf(local.id) ?? 1) + 1)
}

async function remove(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, async ({ admin }) => {
    await admin.removeMember(name)
    const tokens = await admin.listTokens()
    for (const { id, name: tokenName } of tokens) if (tokenName === nodeTokenName(name)) await admin.revokeToken(id)
  })
  report({ removed: name }, flags.json, () => [
    `${name} has been removed. The node stops once it learns of its removal.`,
  ])
}

async function transfer(to: string | undefined, flags: ClientFlags): Promise<void> {
  const leader = await withClient(flags, (client) => client.admin.transferLeadership(to))
  report({ leader }, flags.json, () => [`${leader} leads`])
}
