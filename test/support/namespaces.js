// Hosts in network namespaces. Their bridge is in one more, the operator's, so nothing touches this machine's network.
import { randomBytes } from 'node:crypto'
import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Child } from '#chaos/process/child.js'
import { pathWithPetrel, succeed } from './programs.js'
import { temporaryFolder } from './temporary.js'

export const OPERATOR = '10.0.0.254'

const STAND_INS = {
  ssh: `host=$1 && shift && cd "$HOSTS/$host" &&
    exec ip netns exec "$NAMESPACES-$host" env -i PATH="$PATH" HOME="$PWD" sh -c "$*"`,
  scp: 'exec cp "$1" "$2" "$HOSTS/${3%%:*}/${3#*:}"',
}

/** It waits for its input to end, as that does however the test dies. All that runs in a namespace is the test's. */
const SWEEPER = `read -r _
  for name; do
    while pids=$(ip netns pids "$name") && [ -n "$pids" ]; do kill -KILL $pids; sleep 0.1; done
  done
  for name; do ip netns delete "$name"; done`

const ip = (words) => succeed(['ip', ...words.split(' ')])

/** Why there can be no namespaces here, if that is so. */
export async function whyNoNamespaces() {
  if (process.getuid?.() !== 0) return 'network namespaces need root'
  const { status, stderr } = await new Child(['sh', '-c', 'unshare --net --mount ip link add type veth']).result()
  return status === 0 ? undefined : `cannot make a network namespace with "ip": ${stderr.trim()}`
}

export class Hosts {
  #prefix = `petrel-${randomBytes(4).toString('hex')}`

  constructor(folder, addresses) {
    this.folder = folder
    this.addresses = addresses
  }

  /** `addresses` are in the operator's /24. They go when the test ends, with all that runs on them. */
  static async create(t, addresses) {
    const hosts = new Hosts(await temporaryFolder(t), addresses)
    const names = [OPERATOR, ...addresses].map((address) => hosts.#namespaceOf(address))
    const sweeper = new Child(['sh', '-c', SWEEPER, 'sh', ...names], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    })
    t.teardown(() => {
      sweeper.process.stdin.end()
      return sweeper.exited
    })
    await hosts.#connect()
    await hosts.#furnish()
    return hosts
  }

  homeOf(address) {
    return join(this.folder, address)
  }

  spawn(address, command, { env, ...options } = {}) {
    return new Child(['ip', 'netns', 'exec', this.#namespaceOf(address), ...command], {
      cwd: this.homeOf(address),
      env: { PATH: this.path, HOSTS: this.folder, NAMESPACES: this.#prefix, ...env },
      ...options,
    })
  }

  /** Its link stays up, so packets vanish and neither side is told. */
  cutOff(address) {
    return ip(`-n ${this.#namespaceOf(OPERATOR)} link set ${this.#portOf(address)} nomaster`)
  }

  plugIn(address) {
    return ip(`-n ${this.#namespaceOf(OPERATOR)} link set ${this.#portOf(address)} master switch up`)
  }

  #namespaceOf(address) {
    return `${this.#prefix}-${address}`
  }

  #portOf(address) {
    return `port${this.addresses.indexOf(address)}`
  }

  async #connect() {
    const hub = this.#namespaceOf(OPERATOR)
    await ip(`netns add ${hub}`)
    // Left alone, a bridge takes the lowest address of its ports, which would change when that one is cut off.
    await ip(`-n ${hub} link add switch address 02:00:00:00:00:fe type bridge`)
    await this.#bringUp(OPERATOR, 'switch')
    for (const address of this.addresses) {
      const host = this.#namespaceOf(address)
      await ip(`netns add ${host}`)
      await ip(`-n ${hub} link add ${this.#portOf(address)} type veth peer name eth0 netns ${host}`)
      await this.#bringUp(address, 'eth0')
      await this.plugIn(address)
    }
  }

  async #bringUp(address, device) {
    const host = this.#namespaceOf(address)
    await ip(`-n ${host} address add ${address}/24 dev ${device}`)
    for (const name of ['lo', device]) await ip(`-n ${host} link set ${name} up`)
  }

  async #furnish() {
    for (const address of [OPERATOR, ...this.addresses]) await mkdir(this.homeOf(address))
    const bin = join(this.folder, 'bin')
    this.path = await pathWithPetrel(bin)
    for (const [name, script] of Object.entries(STAND_INS)) {
      await writeFile(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 })
    }
  }
}
