// Puts the findings of `petrel why` into words. However many clients wait, the report fits on a few screens.
import { quote } from '../../../api/errors.js'
import type { WaitView } from '../../../api/views/sessions.js'
import { getOrAdd } from '../../../base/collections.js'
import { ageOf } from '../../ages.js'
import { counted } from '../../output.js'
import type { Blocker, Cycle, Doubt, WaitGraph } from './wait-graph.js'

const MAX_SHOWN = { branches: 3, cycles: 5, steps: 10, depth: 12, chainLines: 40, lines: 120 }

const DOUBTS: Record<Doubt, string> = {
  others: 'a waiter in it has other blockers too, and the end of one of those may be enough',
  queue: 'a waiter in it is held back only by the queue, which lets it pass when patience runs out',
  tasks: 'a client in it may hold in one task and wait in another',
}

/** Returns the lines of the report. `roots` are the waits that the user asked about. */
export function describeWaits(graph: WaitGraph, roots: WaitView[], cycles: Cycle[]): string[] {
  return [
    `${counted(roots.length, 'waiter')}, ${cycles.length > 0 ? counted(cycles.length, 'wait cycle') : 'no cycle'}`,
    ...cycles.slice(0, MAX_SHOWN.cycles).flatMap((cycle) => ['', ...describeCycle(cycle)]),
    ...more(cycles.length - MAX_SHOWN.cycles, 'cycle'),
    ...describeChains(graph, roots),
  ]
}

function more(count: number, noun: string, indent = ''): string[] {
  return count > 0 ? [`${indent}and ${counted(count, `more ${noun}`)}`] : []
}

function nameOf(
  label: string | null,
  other: string | null,
  { lease, client }: Pick<Blocker, 'lease' | 'client'>,
): string {
  const names = [...new Set([label, other])].flatMap((name) => (name === null ? [] : quote(name))).join(' as ')
  // A workflow's request has a negative number in place of a lease, which would mean nothing to the reader.
  const hasLease = lease !== null && !(client && lease < 0)
  const [first = 'a client that has gone', ...others] = [
    names,
    client && `client ${quote(client)}`,
    hasLease && `lease ${lease}`,
  ].filter(Boolean)
  return others.length > 0 ? `${first} (${others.join(', ')})` : String(first)
}

function waiterOf(wait: WaitView): string {
  const { label, asks } = wait
  return nameOf(label, asks.find(({ participant }) => participant !== null)?.participant ?? null, wait)
}

function describeTarget({ session, action, count }: { session: string; action: string; count: number }): string {
  return `${quote(action)}${count > 1 ? ` ×${count}` : ''} in ${quote(session)}`
}

function describeWaiter(wait: WaitView): string {
  const asks = [
    ...wait.asks.slice(0, MAX_SHOWN.branches).map(describeTarget),
    ...more(wait.asks.length - MAX_SHOWN.branches, 'thing'),
  ]
  const age = ageOf(wait.since)
  return `${waiterOf(wait)} ${age ? `has waited ${age}` : 'waits'} for ${asks.join(', ')}${describeOrder(wait)}`
}

function describeOrder({ fair, priority }: WaitView): string {
  const options = [
    ...(fair ? [`fair key ${quote(fair.key)}`, `weight ${fair.weight}`] : []),
    ...(priority === undefined ? [] : [`priority ${priority}`]),
  ]
  return options.length > 0 ? ` (${options.join(', ')})` : ''
}

function describeBlocker(blocker: Blocker): string {
  const { label, participant, owner, fence } = blocker
  const who = nameOf(label, participant ?? owner, blocker)
  if (fence === null) return `${who} is ahead in the queue`
  const age = ageOf(blocker.since)
  const what = `${describeTarget(blocker)} with fence ${fence}`
  return age ? `${who} has held ${what} for ${age}` : `${who} holds ${what}`
}

function describeCycle({ steps, size, doubts }: Cycle): string[] {
  const verdict =
    doubts.length === 0
      ? 'a deadlock, unless a wait in it times out, or a holder has a separate task that will let go'
      : `it need not be a deadlock: ${doubts.map((doubt) => DOUBTS[doubt]).join('; ')}`
  const among = size > steps.length ? `, among ${size} that wait for each other` : ''
  return [
    `cycle of ${counted(steps.length, 'wait')}${among}:`,
    ...steps
      .slice(0, MAX_SHOWN.steps)
      .map(({ wait, blocker }) => `  ${describeWaiter(wait)}, and ${describeBlocker(blocker)}`),
    ...more(steps.length - MAX_SHOWN.steps, 'step', '  '),
    `  ${verdict}`,
  ]
}

/** Describes what blocks each root. Waiters that ask for the same things and have the same blockers share one chain. */
function describeChains(graph: WaitGraph, roots: WaitView[]): string[] {
  const holding = new Set<number | null>()
  for (const { blockers } of roots) for (const { lease } of blockers) holding.add(lease)
  const groups = new Map<string, WaitView[]>()
  // Waiters that block nobody come first, because a chain that begins with one of them is shown from its very start.
  for (const inTheWay of [false, true]) {
    for (const wait of roots.filter(({ lease }) => holding.has(lease) === inTheWay)) {
      const key = JSON.stringify([wait.asks.map(describeTarget), wait.blockers.map(({ id }) => id)])
      getOrAdd(groups, key, () => []).push(wait)
    }
  }
  const shown = new Set<WaitView>()
  const lines: string[] = []
  for (const group of groups.values()) {
    if (lines.length >= MAX_SHOWN.lines) break
    const first = group.find((wait) => !shown.has(wait))
    if (!first) continue
    lines.push('', ...describeChain(graph, first, shown))
    const alike = group.filter((wait) => !shown.has(wait))
    for (const wait of alike) shown.add(wait)
    const names = [
      ...alike.slice(0, MAX_SHOWN.branches).map(waiterOf),
      ...more(alike.length - MAX_SHOWN.branches, 'waiter'),
    ]
    if (alike.length > 0) lines.push(`  the same goes for ${names.join(', ')}`)
  }
  const left = roots.filter((wait) => !shown.has(wait)).length
  return left > 0 ? [...lines, '', `and ${counted(left, 'more waiter')}: give a label, or use --json for all`] : lines
}

function describeChain(graph: WaitGraph, root: WaitView, shown: Set<WaitView>): string[] {
  const lines: string[] = []
  const holders = new Set<string>()
  const follow = (wait: WaitView, depth: number): void => {
    const indent = '    '.repeat(depth)
    if (shown.has(wait)) return void lines.push(`${indent}${describeWaiter(wait)} (see above)`)
    if (depth >= MAX_SHOWN.depth || lines.length >= MAX_SHOWN.chainLines) {
      return void lines.push(`${indent}${describeWaiter(wait)} (not followed further)`)
    }
    shown.add(wait)
    lines.push(`${indent}${describeWaiter(wait)}: ${wait.blockedBy}`)
    const branches = wait.blockers.map((blocker) => ({ blocker, ...graph.waitsBehind(blocker, MAX_SHOWN.branches) }))
    // Blockers that will not end by themselves come first, since they are the ones that an operator must deal with.
    const isStuck = ({ blocker, total }: (typeof branches)[number]): boolean => total > 0 || blocker.lease === null
    branches.sort((a, b) => Number(isStuck(b)) - Number(isStuck(a)))
    const most = (): number => (lines.length < MAX_SHOWN.chainLines ? MAX_SHOWN.branches : 1)
    let told = 0
    for (const { blocker, waits, total } of branches) {
      if (told >= most()) break
      told++
      const line = `${indent}  ${describeBlocker(blocker)}${stateOf(blocker, total)}`
      // All the grants of one client lead to the same waits, so those waits are followed only once.
      const holder = JSON.stringify([blocker.lease, blocker.participant, blocker.fence === null && blocker.id])
      const isRepeat = total > 0 && holders.has(holder)
      lines.push(isRepeat ? `${line} see above` : line)
      if (isRepeat) continue
      holders.add(holder)
      const followed = waits.slice(0, most())
      for (const next of followed) follow(next, depth + 1)
      lines.push(...more(total - followed.length, 'wait', `${indent}    `))
    }
    lines.push(...more(branches.length - told, 'holder', `${indent}  `))
  }
  follow(root, 0)
  return lines
}

function stateOf({ fence, parked, lease }: Blocker, waits: number): string {
  if (fence === null) return ':'
  if (parked) return ', parked until "petrel session release" or "petrel exec --adopt"'
  if (lease === null) return ', kept for its owner, who is not connected'
  return waits > 0 ? ', and is itself waiting:' : ', and waits for nothing'
}
