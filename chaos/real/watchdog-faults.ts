// A real `petrel watchdog` must repair these faults, with no help from the chaos tool.
import { removeFolderInUse } from '../process/remove-folder.js'
import type { FaultInstance } from './fault-instance.js'
import type { NodeProcess } from './node-process.js'

const LEADER_SHARE = 0.5

export function killUnderWatchdog(fault: FaultInstance): Promise<void> {
  return underWatchdog(fault, 'SIGKILL', 'dead nodes that a watchdog restarted', (node) => node.signal('SIGKILL'))
}

/**
 * Pauses a node until its watchdog restarts it. This fault never overlaps with faults that need a majority to replace a
 * member, because it lasts longer than they wait.
 */
export function hangUnderWatchdog(fault: FaultInstance): Promise<void> {
  return fault.testbed.nodePool.exclusively(() =>
    underWatchdog(fault, 'SIGSTOP', 'hung nodes that a watchdog restarted', (node) => node.signal('SIGSTOP')),
  )
}

export function wipeUnderWatchdog(fault: FaultInstance): Promise<void> {
  return fault.testbed.nodePool.exclusively(() =>
    underWatchdog(fault, 'wipe', 'members that a watchdog replaced', (node) => removeFolderInUse(node.dataFolder)),
  )
}

/**
 * Harms a node and waits for its watchdog to bring it back. The watchdog stays after the fault, so that later faults
 * show whether it leaves a healthy node alone.
 */
async function underWatchdog(
  fault: FaultInstance,
  what: 'SIGKILL' | 'SIGSTOP' | 'wipe',
  outcome: string,
  harm: (node: NodeProcess) => void,
): Promise<void> {
  const { waits, testbed } = fault
  const { recorder } = testbed.context
  const node = await fault.takeNode(LEADER_SHARE)
  await fault.recordDuring(`${what} ${node.name} under its watchdog`, async () => {
    await node.addWatchdog()
    // The pause lets the node rejoin, and lets the watchdog see it healthy.
    await fault.sleepBetween(1000, 1500)
    const { pid, memberId } = node
    node.mayExit = true
    harm(node)
    await waits.until(async () => {
      // A watchdog that finds no majority to replace its member exits with 1. The tool then restarts it, as an init
      // system would.
      if (!node.running && what === 'wipe' && node.lastExit?.status === 1) await node.addWatchdog()
      else if (!node.running) waits.fail('exits', `the watchdog of ${node.lastExit?.text}`)
      return node.pid !== pid
    }, `the watchdog did not bring ${node.name} back`)
    node.mayExit = false
    if ((node.memberId !== memberId) !== (what === 'wipe')) {
      waits.fail('healing', `${node.name} was member ${memberId}, and after ${what} is member ${node.memberId}`)
    }
    fault.note(`back as member ${node.memberId}`)
    recorder.count(outcome)
    if (what !== 'wipe') return
    // The node is released now, so that other faults can hit it while it catches up.
    fault.release()
    await testbed.nodePool.untilVoter(node)
  })
}
