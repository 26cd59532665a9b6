// These faults destroy one node's data. The chaos tool then replaces the member itself, using the watchdog's code.
import { closeSync, openSync, readdirSync, readSync, statSync, writeSync } from 'node:fs'
import { join, relative } from 'node:path'
import { loadConfig } from '../../src/node/config.js'
import { folderStatusOf } from '../../src/storage/folder-status.js'
import { CRASHES, CRASHES_THAT_MEAN_DAMAGE } from '../../src/watchdog/node-supervisor.js'
import { replaceThroughQuorum } from '../../src/watchdog/replacement.js'
import { removeFolderInUse } from '../process/remove-folder.js'
import type { Prng } from '../random.js'
import type { FaultInstance } from './fault-instance.js'
import type { NodeProcess } from './node-process.js'

const LEADER_SHARE = 0.5
/** After this many flips in random files, the next flip is in the key file, where every bit matters. */
const MAX_RANDOM_FLIPS = 3

/**
 * Flips bits in a node's files until the node refuses to serve, and then replaces it. Many bits are unused, and a node
 * is right to serve with one of them flipped. The fault cannot stop there, though: the bit might come into use later,
 * while another node has also lost its data.
 */
export function flipBits(fault: FaultInstance): Promise<void> {
  const { prng, waits, testbed } = fault
  const { recorder } = testbed.context
  return damage(fault, async (node) => {
    for (let flips = 0; flips <= MAX_RANDOM_FLIPS; flips++) {
      if (prng.chance(0.5)) await node.kill()
      const files = (): string[] => (flips < MAX_RANDOM_FLIPS ? filesIn(node.dataFolder) : ['key'])
      fault.note(await waits.until(() => flipBit(node.dataFolder, prng.pick(files()), prng), 'no bit was flipped'))
      recorder.count('bits flipped')
      await fault.sleepBetween(50, 300)
      await node.kill()
      if (!(await serves(fault, node))) return
      recorder.count('starts that found no harm in a flipped bit')
      await fault.sleepBetween(300, 600)
      await testbed.compareStates()
    }
    waits.fail('healing', `${node.name} serves with a damaged key`)
  })
}

export function wipe(fault: FaultInstance): Promise<void> {
  const { prng, waits, testbed } = fault
  return damage(fault, async (node) => {
    if (prng.chance(0.3)) await node.kill()
    const live = node.running
    fault.note(live ? 'wiped as it runs' : 'wiped while it is down')
    removeFolderInUse(node.dataFolder)
    testbed.context.recorder.count('data folders wiped')
    if (!live) await node.start()
    await waits.until(() => !node.running, `${node.name} did not stop without its data`)
  })
}

/** Damages one node and replaces it. `harm` must resolve once the node has stopped because of the damage. */
function damage(fault: FaultInstance, harm: (node: NodeProcess) => Promise<void>): Promise<void> {
  const { nodePool, context } = fault.testbed
  return nodePool.exclusively(async () => {
    const node = await fault.takeNode(LEADER_SHARE)
    await fault.recordDuring(`the data of ${node.name}`, async () => {
      await node.dropWatchdog()
      node.mayExit = true
      await harm(node)
      node.mayExit = false
      await replace(fault, node)
      node.adoptDataFolder()
      await node.start()
      fault.note(`back as member ${node.memberId}`)
      // The node is released now, so that other faults can hit it while it catches up.
      fault.release()
      await nodePool.untilVoter(node)
      context.recorder.count('members replaced')
    })
  })
}

/**
 * Restarts the node until it serves (true) or until a watchdog would replace it (false). A node that a watchdog would
 * keep restarting for ever is a violation, because it would never heal.
 */
async function serves({ waits }: FaultInstance, node: NodeProcess): Promise<boolean> {
  const exits: unknown[] = []
  while (folderStatusOf(node.dataFolder).is === 'present') {
    if (exits.length === CRASHES_THAT_MEAN_DAMAGE) {
      if (exits.every((status) => CRASHES.includes(status))) break
      waits.fail('healing', `it neither serves nor declares its data damaged: ${node.lastExit?.text}`)
    }
    await node.start()
    if (node.running) return true
    exits.push(node.lastExit?.status)
  }
  return false
}

async function replace({ waits, testbed }: FaultInstance, node: NodeProcess): Promise<void> {
  const config = await loadConfig(node.place.configFile)
  await waits.retryUntil(async () => {
    const replaced = await replaceThroughQuorum(config, testbed.nodePool.endpoints, waits.signal)
    return replaced ?? waits.fail('healing', `${node.name} was taken for a member that had been removed`)
  }, `${node.name} was not replaced`)
}

function filesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
    .sort()
}

/** Flips one bit and describes which. Returns undefined if the file is empty, or a running node has just deleted it. */
function flipBit(folder: string, name: string, prng: Prng): string | undefined {
  const path = join(folder, name)
  try {
    const { size } = statSync(path)
    if (size === 0) return undefined
    // Half of the flips favour low offsets, because only the beginning of the write-ahead log is in use.
    const offset = Math.floor(prng.chance(0.5) ? prng.next() * size : prng.scale(1, size + 1) - 1)
    const bit = Math.floor(prng.next() * 8)
    const byte = Buffer.alloc(1)
    const file = openSync(path, 'r+')
    readSync(file, byte, 0, 1, offset)
    writeSync(file, Uint8Array.of(byte.readUInt8() ^ (1 << bit)), 0, 1, offset)
    closeSync(file)
    return `bit ${bit} of byte ${offset} of the ${size} in ${name}`
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined
    throw error
  }
}
