// The table of faults that the chaos tool can inject into real processes, by their names on the command line.
import type { Direction, Impairment } from '../process/proxy.js'
import { TTL_MS } from './client-plan.js'
import type { FaultInstance } from './fault-instance.js'
import { namesOf, type TargetProcess } from './target-process.js'
import { hangUnderWatchdog, killUnderWatchdog, wipeUnderWatchdog } from './watchdog-faults.js'

const HOUR_MS = 3_600_000
const PAST_TTL_MS = [TTL_MS + 100, TTL_MS + 800] as const

export interface Fault {
  /** The minimum setup in which this fault can be injected. */
  needs?: { nodes?: number; pinnedClients?: number; faultyDisk?: boolean }
  /** Injects the fault, and resolves once it has been repaired. */
  inject(fault: FaultInstance): Promise<void>
}

const towards = (from: TargetProcess[], to: TargetProcess[]): Direction[] =>
  from.flatMap((a) => to.map((b): Direction => [a.name, b.name]))
const across = (a: TargetProcess[], b: TargetProcess[]): Direction[] => [...towards(a, b), ...towards(b, a)]

async function kill(fault: FaultInstance, targets: TargetProcess[]): Promise<void> {
  await fault.recordDuring(`SIGKILL ${namesOf(targets)}`, async () => {
    await Promise.all(targets.map((target) => target.kill()))
    await fault.sleepBetween(100, 1200)
    await Promise.all(targets.map((target) => target.start()))
  })
}

async function pause(fault: FaultInstance, targets: TargetProcess[], minMs: number, maxMs: number): Promise<void> {
  await fault.recordDuring(`SIGSTOP ${namesOf(targets)}`, async () => {
    for (const target of targets) target.signal('SIGSTOP')
    await fault.sleepBetween(minMs, maxMs)
    for (const target of targets) target.signal('SIGCONT')
  })
}

async function impair(fault: FaultInstance, detail: string, directions: Direction[], how: Impairment): Promise<void> {
  await fault.recordDuring(detail, async () => {
    const heal = fault.testbed.network.impair(directions, how)
    await fault.sleepBetween(1000, TTL_MS + 600)
    heal()
  })
}

function partition(how: 'silence' | 'reset'): Fault {
  return {
    needs: { nodes: 2 },
    async inject(fault) {
      const nodes = await fault.nodesLeaderMostlyFirst()
      const few = nodes.splice(0, fault.minority())
      await impair(fault, `${how} between ${namesOf(few)} and ${namesOf(nodes)}`, across(few, nodes), how)
    },
  }
}

async function jumpClocks(fault: FaultInstance): Promise<void> {
  const { nodes, javaScriptClients } = fault.testbed
  const targets = [...nodes, ...javaScriptClients]
  const hours = targets.map(() => fault.prng.whole(1, 48) * (fault.prng.chance(0.5) ? -1 : 1))
  const detail = targets.map(({ name }, at) => `${name} ${hours[at]} h`).join(', ')
  await fault.recordDuring(`${detail}, then as far the other way`, async () => {
    for (const sign of [1, -1]) {
      targets.forEach((target, at) => target.shiftClock(sign * (hours[at] ?? 0) * HOUR_MS))
      await fault.sleepBetween(400, 900)
    }
    // The clocks are left wrong, so that later faults run with clocks that disagree.
  })
}

// These modules are loaded on first use. They import LevelDB and libp2p's keys, which checking a saved history does not
// need.
const members = () => import('./member-faults.js')
const damage = () => import('./damage-faults.js')
const disks = () => import('./disk-faults.js')

const faults: Record<string, Fault> = {
  'kill-leader': { inject: async (fault) => kill(fault, [await fault.takeLeader()]) },
  'kill-minority': {
    needs: { nodes: 3 },
    inject: async (fault) => kill(fault, await fault.takeNodes(fault.minority())),
  },
  'kill-all': { inject: async (fault) => kill(fault, await fault.takeNodes()) },
  'kill-client': { inject: async (fault) => kill(fault, await fault.takeClients()) },
  'pause-node': { inject: async (fault) => pause(fault, [await fault.takeNode(0.7)], 700, TTL_MS + 600) },
  'pause-client': { inject: async (fault) => pause(fault, await fault.takeClients(), ...PAST_TTL_MS) },
  partition: partition('silence'),
  'partition-reset': partition('reset'),
  'partition-one-way': {
    needs: { nodes: 2 },
    async inject(fault) {
      const nodes = await fault.nodesLeaderMostlyFirst()
      const one = nodes.splice(0, 1)
      const [from, to] = fault.prng.chance(0.5) ? [one, nodes] : [nodes, one]
      await impair(fault, `silence from ${namesOf(from)} to ${namesOf(to)}`, towards(from, to), 'silence')
    },
  },
  'partition-partial': {
    needs: { nodes: 3 },
    async inject(fault) {
      const nodes = await fault.nodesLeaderMostlyFirst()
      const [a, b] = [nodes.splice(0, fault.minority()), nodes.splice(1)]
      const how = fault.prng.chance(0.5) ? 'silence' : 'reset'
      const detail = `${how} between ${namesOf(a)} and ${namesOf(b)}; ${namesOf(nodes)} reaches all`
      await impair(fault, detail, across(a, b), how)
    },
  },
  'partition-client': {
    needs: { pinnedClients: 1 },
    async inject(fault) {
      const { nodes, javaScriptClients, pythonClients } = fault.testbed
      const cut = [javaScriptClients, pythonClients].flatMap((clients) =>
        fault.prng.shuffled(clients.filter(({ proxied }) => proxied)).slice(0, 1),
      )
      // If only the responses are held back, the client's calls take effect without the client knowing.
      const deaf = fault.prng.chance(0.5)
      const detail = `silence ${deaf ? 'towards' : 'to and from'} ${namesOf(cut)}`
      await impair(fault, detail, (deaf ? towards : across)(nodes, cut), 'silence')
    },
  },
  delay: {
    needs: { nodes: 2 },
    async inject(fault) {
      const { nodes, clients } = fault.testbed
      const slow = fault.prng.shuffled(nodes).slice(0, fault.prng.whole(1, nodes.length))
      const delayMs = fault.prng.whole(20, 250)
      const directions = across(slow, [...nodes, ...clients])
      await impair(fault, `${delayMs} ms each way at ${namesOf(slow)}`, directions, { delayMs })
    },
  },
  'clock-jump': { inject: jumpClocks },
  grow: { inject: async (fault) => (await members()).grow(fault) },
  shrink: { inject: async (fault) => (await members()).shrink(fault, 'any') },
  'remove-leader': { inject: async (fault) => (await members()).shrink(fault, 'leader') },
  transfer: { needs: { nodes: 2 }, inject: async (fault) => (await members()).transfer(fault) },
  // These faults need three nodes, because a damaged member can be replaced only while the others form a majority.
  'flip-bit': { needs: { nodes: 3 }, inject: async (fault) => (await damage()).flipBits(fault) },
  wipe: { needs: { nodes: 3 }, inject: async (fault) => (await damage()).wipe(fault) },
  'power-cut': {
    needs: { faultyDisk: true },
    inject: async (fault) => (await disks()).cutPower(fault, [await fault.takeNode(0.7)]),
  },
  'power-cut-all': {
    needs: { faultyDisk: true },
    inject: async (fault) => (await disks()).cutPower(fault, await fault.takeNodes()),
  },
  'disk-error': { needs: { faultyDisk: true }, inject: async (fault) => (await disks()).failDisk(fault, 'EIO') },
  'disk-full': { needs: { faultyDisk: true }, inject: async (fault) => (await disks()).failDisk(fault, 'ENOSPC') },
  'watchdog-kill': { inject: killUnderWatchdog },
  'watchdog-hang': { inject: hangUnderWatchdog },
  'watchdog-wipe': { needs: { nodes: 3 }, inject: wipeUnderWatchdog },
}

export const FAULTS = new Map(Object.entries(faults))

export const needsFaultyDisk = (fault: string): boolean => FAULTS.get(fault)?.needs?.faultyDisk === true
