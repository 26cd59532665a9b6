// These faults inject power cuts and disk errors through the faulty disk that each node runs on.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { assertDefined } from '../../src/base/assert.js'
import { folderStatusOf } from '../../src/storage/folder-status.js'
import { headsIn } from '../../src/storage/head-copy.js'
import type { DiskError, Fate, FaultyDisk } from '../process/faulty-disk.js'
import type { FaultInstance } from './fault-instance.js'
import type { NodeProcess } from './node-process.js'
import { namesOf } from './target-process.js'

const FATES: Fate[] = ['lost', 'torn', 'kept']
const LEADER_SHARE = 0.5

const diskOf = (node: NodeProcess): FaultyDisk => assertDefined(node.disk, `the faulty disk of ${node.name}`)

/**
 * Returns the highest term in a data folder's `witness` file, which holds a second copy of the node's term and vote.
 */
export function witnessedTerm(dataFolder: string): number {
  return Math.max(...headsIn(readFileSync(join(dataFolder, 'witness'))).map((head) => head?.term ?? 0))
}

export async function cutPower(fault: FaultInstance, nodes: NodeProcess[]): Promise<void> {
  const { prng } = fault
  await fault.recordDuring(`power cut at ${namesOf(nodes)}`, async () => {
    // Syncs are usually stalled first. They are so quick that a cut at a random moment would seldom find a write in
    // flight.
    if (prng.chance(0.7)) {
      for (const node of nodes) diskOf(node).stallSyncs()
      await fault.sleepBetween(10, 100)
    }
    const terms = nodes.map(({ leadsIn }) => leadsIn ?? 0)
    await Promise.all(nodes.map((node) => node.kill()))
    // Losing every unsynced write best exposes a missing sync, while a mixture of fates best tests recovery.
    const losesAll = prng.chance(0.5)
    for (const [at, node] of nodes.entries()) {
      loseUnsyncedWrites(fault, node, () => (losesAll ? 'lost' : prng.pick(FATES)))
      checkWitness(fault, node, terms[at] ?? 0)
    }
    await fault.sleepBetween(100, 1200)
    await Promise.all(nodes.map((node) => node.start()))
  })
}

function loseUnsyncedWrites({ prng, testbed }: FaultInstance, node: NodeProcess, fateOf: () => Fate): void {
  for (const fate of diskOf(node).cutPower(prng, fateOf)) {
    testbed.context.recorder.count(`files whose unsynced writes were ${fate}`)
  }
}

/**
 * Checks that a leader's own vote was synced to its `witness` file before the power cut. The file is inspected
 * directly, because clients would notice a missing sync only if the node's LevelDB were also damaged before the next
 * election.
 */
function checkWitness({ waits }: FaultInstance, { name, dataFolder }: NodeProcess, ledInTerm: number): void {
  const term = witnessedTerm(dataFolder)
  if (term >= ledInTerm) return
  waits.fail('durability', `${name} led in term ${ledInTerm}, and after a power cut its witness has term ${term}`)
}

/**
 * Makes a node's disk return errors. The node must stop at the first error, must not declare its data damaged, and must
 * serve again once the disk works.
 */
export async function failDisk(fault: FaultInstance, code: DiskError['code']): Promise<void> {
  const { prng, waits, testbed } = fault
  const node = await fault.takeNode(LEADER_SHARE)
  const calls = prng.pick<DiskError['calls']>(['writes', 'syncs', 'writes and syncs'])
  const once = code === 'EIO' && prng.chance(0.5)
  const stops = async (): Promise<void> => {
    await waits.until(() => !node.running, `${node.name} did not stop after ${code}`)
    if (node.lastExit?.status !== 1) waits.fail('exits', `after ${code}, ${node.lastExit?.text}`)
    const { is, reason } = folderStatusOf(node.dataFolder)
    if (is !== 'present') waits.fail('durability', `after ${code}, ${node.name} calls its data ${is}: ${reason}`)
    testbed.context.recorder.count(`stops after ${code}`)
  }
  await fault.recordDuring(`${code}${once ? ', once,' : ''} for the ${calls} of ${node.name}`, async () => {
    await node.dropWatchdog()
    node.mayExit = true
    diskOf(node).fail({ code, calls, once })
    await stops()
    // Only a full disk is also tested at startup. A node that meets EIO while starting is right to declare its disk
    // damaged, and the `flip-bit` and `wipe` faults cover that case.
    if (code === 'ENOSPC') {
      await node.start()
      await stops()
    }
    node.mayExit = false
    diskOf(node).heal()
    if (prng.chance(0.5)) {
      fault.note('then a power cut')
      loseUnsyncedWrites(fault, node, () => prng.pick(FATES))
    }
    await node.start()
  })
}
