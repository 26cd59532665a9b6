// A real `petrel watchdog` must repair these faults, with no help from the chaos tool.
import { rmSync } from 'node:fs'
import type { NodeSubject } from './node-subject.js'
import type { Strike } from './strike.js'

const LEADER_SHARE = 0.5

export function killUnderWatchdog(strike: Strike): Promise<void> {
  return underWatchdog(strike, 'SIGKILL', 'dead nodes that a watchdog restarted', (node) => node.signal('SIGKILL'))
}

/**
 * Pauses a node until its watchdog restarts it. This fault never overlaps with faults that need a majority to replace a
 * member, because it lasts longer than they wait.
 */
export function hangUnderWatchdog(strike: Strike): Promise<void> {
  return strike.testbed.roster.inTurn(() =>
    underWatchdog(strike, 'SIGSTOP', 'hung nodes that a watchdog restarted', (node) => node.signal('SIGSTOP')),
  )
}

export function wipeUnderWatchdog(strike: Strike): Promise<void> {
  // The removal is retried because the node may add a file meanwhile.
  const wipe = ({ dataFolder }: NodeSubject): void => rmSync(dataFolder, { recursive: true, maxRetries: 5 })
  return strike.testbed.roster.inTurn(() => underWatchdog(strike, 'wipe', 'members that a watchdog replaced', wipe))
}

/**
 * Harms a node and waits for its watchdog to bring it back. The watchdog stays after the fault, so that later faults
 * show whether it leaves a healthy node alone.
 */
async function underWatchdog(
  strike: Strike,
  what: 'SIGKILL' | 'SIGSTOP' | 'wipe',
  outcome: string,
  harm: (node: NodeSubject) => void,
): Promise<void> {
  const { patience, testbed } = strike
  const { recorder } = testbed.surroundings
  const node = await strike.takeNode(LEADER_SHARE)
  await strike.lasting(`${what} ${node.name} under its watchdog`, async () => {
    await node.addWatchdog()
    // The pause lets the node rejoin, and lets the watchdog see it healthy.
    await strike.hold(1000, 1500)
    const { pid, memberId } = node
    node.mayExit = true
    harm(node)
    await patience.until(async () => {
      // A watchdog that finds no majority to replace its member exits with 1. The tool then restarts it, as an init
      // system would.
      if (!node.running && what === 'wipe' && node.lastExit?.status === 1) await node.addWatchdog()
      else if (!node.running) patience.fail('exits', `the watchdog of ${node.lastExit?.text}`)
      return node.pid !== pid
    }, `the watchdog did not bring ${node.name} back`)
    node.mayExit = false
    if ((node.memberId !== memberId) !== (what === 'wipe')) {
      patience.fail('healing', `${node.name} was member ${memberId}, and after ${what} is member ${node.memberId}`)
    }
    strike.note(`back as member ${node.memberId}`)
    recorder.count(outcome)
    if (what !== 'wipe') return
    // The node is released now, so that other faults can hit it while it catches up.
    strike.release()
    await testbed.roster.untilVoter(node)
  })
}
