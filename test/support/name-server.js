// Name servers for a test that runs in network and mount namespaces of its own, where the system's resolver asks them.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { isIPv6 } from 'node:net'
import { join } from 'node:path'
import { succeed } from './programs.js'
import { temporaryFolder } from './temporary.js'

const [DEAD, LIVE] = ['127.0.0.52', '127.0.0.53']
const TYPE = { A: 1, AAAA: 28 }
const HEADER_BYTES = 12

/** An IPv6 address must be of the form `PREFIX::NUMBER`. */
function bytesOf(address) {
  if (!isIPv6(address)) return Buffer.from(address.split('.').map(Number))
  const [first, last] = address.split('::')
  return Buffer.from(first.padStart(4, '0') + last.padStart(28, '0'), 'hex')
}

function answer(query, zone) {
  const labels = []
  let at = HEADER_BYTES
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString('latin1', at + 1, at + 1 + query[at]))
  const [addresses, type] = [zone[labels.join('.')], query.readUInt16BE(at + 1)]
  const records = (addresses ?? [])
    .filter((address) => type === (isIPv6(address) ? TYPE.AAAA : TYPE.A))
    .map(bytesOf)
    // A pointer to the question's name, the type, the class, a TTL of 0, and the data.
    .map((data) => Buffer.of(0xc0, HEADER_BYTES, 0, type, 0, 1, 0, 0, 0, 0, 0, data.length, ...data))
  const header = Buffer.of(query[0], query[1], 0x85, addresses ? 0x80 : 0x83, 0, 1, 0, records.length, 0, 0, 0, 0)
  return Buffer.concat([header, query.subarray(HEADER_BYTES, at + 5), ...records])
}

/** The first name server never answers, so each lookup of a name in `zone` takes the resolver's default of 5 s. */
export async function startSlowNameServers(t, zone, hosts) {
  const [dead, live] = [createSocket('udp4'), createSocket('udp4')]
  live.on('message', (query, { port, address }) => live.send(answer(query, zone), port, address))
  await Promise.all([once(dead.bind(53, DEAD), 'listening'), once(live.bind(53, LIVE), 'listening')])
  for (const socket of [dead, live]) socket.unref()
  const folder = await temporaryFolder(t)
  for (const [name, text] of Object.entries({
    'resolv.conf': `nameserver ${DEAD}\nnameserver ${LIVE}\n`,
    'nsswitch.conf': 'hosts: files dns\n',
    'host.conf': 'multi on\n',
    hosts,
  })) {
    await writeFile(join(folder, name), text)
    await succeed(['mount', '--bind', join(folder, name), `/etc/${name}`])
  }
}
