// The table of faults that the chaos tool can inject into real processes, by their names on the command line.
import type { Direction, Impairment } from '../process/proxy.js'
import { TTL_MS } from './client-plan.js'
import type { Strike } from './strike.js'
import { namesOf, type Subject } from './subject.js'
import { hangUnderWatchdog, killUnderWatchdog, wipeUnderWatchdog } from './watchdog-faults.js'

const HOUR_MS = 3_600_000
const PAST_TTL_MS = [TTL_MS + 100, TTL_MS + 800] as const

export interface Fault {
  /** The minimum setup in which this fault can be injected. */
  needs?: { nodes?: number; pinnedClients?: number; faultyDisk?: boolean }
  /** Injects the fault, and resolves once it has been repaired. */
  inflict(strike: Strike): Promise<void>
}

const towards = (from: Subject[], to: Subject[]): Direction[] =>
  from.flatMap((a) => to.map((b): Direction => [a.name, b.name]))
const across = (a: Subject[], b: Subject[]): Direction[] => [...towards(a, b), ...towards(b, a)]

async function kill(strike: Strike, subjects: Subject[]): Promise<void> {
  await strike.lasting(`SIGKILL ${namesOf(subjects)}`, async () => {
    await Promise.all(subjects.map((subject) => subject.kill()))
    await strike.hold(100, 1200)
    await Promise.all(subjects.map((subject) => subject.start()))
  })
}

async function pause(strike: Strike, subject: Subject, leastMs: number, mostMs: number): Promise<void> {
  await strike.lasting(`SIGSTOP ${subject.name}`, async () => {
    subject.signal('SIGSTOP')
    await strike.hold(leastMs, mostMs)
    subject.signal('SIGCONT')
  })
}

async function impair(strike: Strike, detail: string, directions: Direction[], how: Impairment): Promise<void> {
  await strike.lasting(detail, async () => {
    const heal = strike.testbed.network.impair(directions, how)
    await strike.hold(1000, TTL_MS + 600)
    heal()
  })
}

function partition(how: 'silence' | 'reset'): Fault {
  return {
    needs: { nodes: 2 },
    async inflict(strike) {
      const nodes = await strike.nodesLeaderMostlyFirst()
      const few = nodes.splice(0, strike.minority())
      await impair(strike, `${how} between ${namesOf(few)} and ${namesOf(nodes)}`, across(few, nodes), how)
    },
  }
}

async function jumpClocks(strike: Strike): Promise<void> {
  const { nodes, clients } = strike.testbed
  const subjects = [...nodes, ...clients]
  const hours = subjects.map(() => strike.dice.whole(1, 48) * (strike.dice.chance(0.5) ? -1 : 1))
  const detail = subjects.map(({ name }, at) => `${name} ${hours[at]} h`).join(', ')
  await strike.lasting(`${detail}, then as far the other way`, async () => {
    for (const sign of [1, -1]) {
      subjects.forEach((subject, at) => subject.shiftClock(sign * (hours[at] ?? 0) * HOUR_MS))
      await strike.hold(400, 900)
    }
    // The clocks are left wrong, so that later faults run with clocks that disagree.
  })
}

// These modules are loaded on first use. They import LevelDB and libp2p's keys, which checking a saved history does not
// need.
const members = () => import('./member-faults.js')
const damage = () => import('./damage.js')
const disks = () => import('./disk-faults.js')

const faults: Record<string, Fault> = {
  'kill-leader': { inflict: async (strike) => kill(strike, [await strike.takeLeader()]) },
  'kill-minority': {
    needs: { nodes: 3 },
    inflict: async (strike) => kill(strike, await strike.takeNodes(strike.minority())),
  },
  'kill-all': { inflict: async (strike) => kill(strike, await strike.takeNodes()) },
  'kill-client': { inflict: async (strike) => kill(strike, [await strike.takeClient()]) },
  'pause-node': { inflict: async (strike) => pause(strike, await strike.takeNode(0.7), 700, TTL_MS + 600) },
  'pause-client': { inflict: async (strike) => pause(strike, await strike.takeClient(), ...PAST_TTL_MS) },
  partition: partition('silence'),
  'partition-reset': partition('reset'),
  'partition-one-way': {
    needs: { nodes: 2 },
    async inflict(strike) {
      const nodes = await strike.nodesLeaderMostlyFirst()
      const one = nodes.splice(0, 1)
      const [from, to] = strike.dice.chance(0.5) ? [one, nodes] : [nodes, one]
      await impair(strike, `silence from ${namesOf(from)} to ${namesOf(to)}`, towards(from, to), 'silence')
    },
  },
  'partition-partial': {
    needs: { nodes: 3 },
    async inflict(strike) {
      const nodes = await strike.nodesLeaderMostlyFirst()
      const [a, b] = [nodes.splice(0, strike.minority()), nodes.splice(1)]
      const how = strike.dice.chance(0.5) ? 'silence' : 'reset'
      const detail = `${how} between ${namesOf(a)} and ${namesOf(b)}; ${namesOf(nodes)} reaches all`
      await impair(strike, detail, across(a, b), how)
    },
  },
  'partition-client': {
    needs: { pinnedClients: 1 },
    async inflict(strike) {
      const { nodes, clients } = strike.testbed
      const one = strike.dice.shuffled(clients.filter(({ pinned }) => pinned)).slice(0, 1)
      // If only the responses are held back, the client's calls take effect without the client knowing.
      const deaf = strike.dice.chance(0.5)
      const detail = `silence ${deaf ? 'towards' : 'to and from'} ${namesOf(one)}`
      await impair(strike, detail, (deaf ? towards : across)(nodes, one), 'silence')
    },
  },
  delay: {
    needs: { nodes: 2 },
    async inflict(strike) {
      const { nodes, clients } = strike.testbed
      const slow = strike.dice.shuffled(nodes).slice(0, strike.dice.whole(1, nodes.length))
      const delayMs = strike.dice.whole(20, 250)
      const directions = across(slow, [...nodes, ...clients])
      await impair(strike, `${delayMs} ms each way at ${namesOf(slow)}`, directions, { delayMs })
    },
  },
  'clock-jump': { inflict: jumpClocks },
  grow: { inflict: async (strike) => (await members()).grow(strike) },
  shrink: { inflict: async (strike) => (await members()).shrink(strike, 'any') },
  'remove-leader': { inflict: async (strike) => (await members()).shrink(strike, 'leader') },
  transfer: { needs: { nodes: 2 }, inflict: async (strike) => (await members()).transfer(strike) },
  // These faults need three nodes, because a damaged member can be replaced only while the others form a majority.
  'flip-bit': { needs: { nodes: 3 }, inflict: async (strike) => (await damage()).flipBits(strike) },
  wipe: { needs: { nodes: 3 }, inflict: async (strike) => (await damage()).wipe(strike) },
  'power-cut': {
    needs: { faultyDisk: true },
    inflict: async (strike) => (await disks()).cutPower(strike, [await strike.takeNode(0.7)]),
  },
  'power-cut-all': {
    needs: { faultyDisk: true },
    inflict: async (strike) => (await disks()).cutPower(strike, await strike.takeNodes()),
  },
  'disk-error': { needs: { faultyDisk: true }, inflict: async (strike) => (await disks()).failDisk(strike, 'EIO') },
  'disk-full': { needs: { faultyDisk: true }, inflict: async (strike) => (await disks()).failDisk(strike, 'ENOSPC') },
  'watchdog-kill': { inflict: killUnderWatchdog },
  'watchdog-hang': { inflict: hangUnderWatchdog },
  'watchdog-wipe': { needs: { nodes: 3 }, inflict: wipeUnderWatchdog },
}

export const FAULTS = new Map(Object.entries(faults))

export const needsFaultyDisk = (fault: string): boolean => FAULTS.get(fault)?.needs?.faultyDisk === true
