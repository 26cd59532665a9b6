// `petrel cert` issues a new TLS certificate for one node.
import { existsSync } from 'node:fs'
import { mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import type { Command } from 'commander'
import { parseAddress } from '../../api/address.js'
import { PRIVATE_FOLDER } from '../../base/files.js'
import { checkAliases, parseNodeAddress } from '../../setup/addresses.js'
import { FILES } from '../../setup/layout.js'
import { readAuthority, writeCertificate } from '../../setup/node-files.js'
import { ALIAS_OPTION, JSON_OPTION } from '../options.js'
import { report } from '../output.js'

export function defineCert(command: Command): void {
  command
    .requiredOption('--dir <folder>', 'the folder that "init" wrote')
    .option(...ALIAS_OPTION)
    .option(...JSON_OPTION)
    .action(cert)
}

async function cert(
  node: string,
  { dir, alias, json }: { dir: string; alias?: string[]; json?: boolean },
): Promise<void> {
  if (!node.includes('=')) throw new Error('write the node as NAME=HOST')
  const { name, endpoint } = parseNodeAddress(node, '')
  const hosts = [parseAddress(endpoint).host, ...checkAliases(alias)]
  const authority = await readAuthority(dir)
  if (!authority) throw new Error(`${dir} has no ${FILES.caKey}; give the --dir that "petrel init" wrote`)
  const folder = join(dir, name)
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER })
  await writeCertificate(folder, authority, name, hosts)
  const inPlace = existsSync(join(folder, FILES.config))
  report({ folder, hosts: [...new Set(hosts)] }, json, (written) => [
    `wrote ${FILES.cert} and ${FILES.key} in ${folder}, for ${written.hosts.join(', ')} and loopback, and no other name`,
    inPlace
      ? 'A node that runs from that folder starts to use them within a second.'
      : "Put them beside the node's node.yaml. The node starts to use them within a second.",
  ])
}
