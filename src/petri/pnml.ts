import { type Arc, type Marking, negate, sumArcs, type Transition } from './net.js'
import type { ImportedNet, PlainArc } from './plain-net.js'
import { readArc } from './pnml/arcs.js'
import { labelOf, nameOf, textOf, TokenCounts, wholeNumber } from './pnml/labels.js'
import { FlatNet } from './pnml/pages.js'
import { netIn, refuseUnsupported } from './pnml/unsupported.js'
import { childrenNamed, readXml, ElementError, type XmlElement } from './pnml/xml.js'

export { PnmlError } from './pnml/xml.js'

/**
 * The most token counts in all final markings together. Each final marking has a count for every place, so without a
 * limit a small file could fill the memory.
 */
const MAX_FINAL_MARKING_ENTRIES = 10_000_000

/**
 * Reads a place/transition net from PNML, the XML format that Petri-net editors share. Throws a PnmlError if it cannot.
 */
export function readPnml(xml: string): ImportedNet {
  return readXml(xml, (root) => {
    const net = netIn(root)
    const flat = new FlatNet(net)
    refuseUnsupported(root, flat)
    const counts = new TokenCounts()
    const initial = flat.places.map((place) =>
      counts.read(labelOf(place, 'initialMarking') ?? '0', place, 'initial marking'),
    )
    const capacities = capacitiesOf(flat.places, initial)
    const arcs = flat.arcs.map((arc) => readArc(arc, flat, counts))
    const arcsByTransition = flat.transitions.map((): PlainArc[] => [])
    for (const arc of arcs) arcsByTransition[arc.transition]?.push(arc)
    return {
      name: nameOf(net) ?? net.attributes.id ?? 'net',
      places: uniqueNames(flat.places),
      initial,
      transitions: uniqueNames(flat.transitions).map((name, at) => ({
        name,
        ...transitionOf(arcsByTransition[at] ?? [], capacities),
      })),
      finals: finalsOf(flat, counts),
      arcs,
      capacities,
    }
  })
}

function capacitiesOf(places: XmlElement[], initial: Marking): Map<number, number> {
  const capacities = new Map<number, number>()
  places.forEach((place, at) => {
    // The editor PIPE writes a capacity of 0 for a place that has no limit.
    const capacity = wholeNumber(labelOf(place, 'capacity') ?? '0', place, 'capacity')
    if (capacity === 0) return
    if ((initial[at] ?? 0) > capacity)
      throw new ElementError(place, `starts with more than its capacity of ${capacity}`)
    capacities.set(at, capacity)
  })
  return capacities
}

/**
 * Combines the arcs of one transition. Parallel arcs that move tokens add up. Among the arcs that only test a place,
 * the strictest one decides.
 */
function transitionOf(arcs: PlainArc[], capacities: Map<number, number>): Transition {
  const ofKind = (kind: PlainArc['kind']): Arc[] => arcs.filter((arc) => arc.kind === kind)
  const taken = sumArcs(ofKind('input'))
  const effect = sumArcs(negate(taken), ofKind('output'))
  const room = effect.flatMap(({ place, weight }) => {
    const capacity = capacities.get(place)
    return capacity === undefined || weight < 0 ? [] : [{ place, weight: Math.max(0, capacity - weight + 1) }]
  })
  return {
    atLeast: strictest([...taken, ...ofKind('read')], Math.max),
    below: strictest([...ofKind('inhibitor'), ...room], Math.min),
    effect,
  }
}

function strictest(arcs: Arc[], pick: (a: number, b: number) => number): Arc[] {
  const weights = new Map<number, number>()
  for (const { place, weight } of arcs) weights.set(place, pick(weight, weights.get(place) ?? weight))
  return [...weights].map(([place, weight]) => ({ place, weight }))
}

/**
 * Reads the final markings. The tools ProM and pm4py list them after the pages. Other tools put a label on each place,
 * as they do for the initial marking.
 */
function finalsOf(flat: FlatNet, counts: TokenCounts): Marking[] {
  const finals = flat.finalMarkings.map((listed, at) => {
    if (at * flat.places.length > MAX_FINAL_MARKING_ENTRIES)
      throw new ElementError(listed, 'is one final marking too many')
    const marking = flat.places.map(() => 0)
    for (const entry of childrenNamed(listed, 'place')) {
      const { kind, index } = flat.nodeAt(entry, 'idref')
      if (kind !== 'place') throw new ElementError(entry, 'names a transition in a final marking')
      marking[index] = counts.read(textOf(entry), entry, 'final marking')
    }
    return marking
  })
  const labelled = flat.places.map((place) =>
    counts.read(labelOf(place, 'finalMarking') ?? '0', place, 'final marking'),
  )
  return labelled.some((tokens) => tokens > 0) ? [...finals, labelled] : finals
}

/**
 * Gives each node a unique name. Editors let nodes share a name or have none, but a trace must say which node it means.
 */
function uniqueNames(nodes: XmlElement[]): string[] {
  const named = nodes.map((node) => ({ id: node.attributes.id ?? '', name: nameOf(node) ?? node.attributes.id ?? '' }))
  const uses = new Map<string, number>()
  for (const { name } of named) uses.set(name, (uses.get(name) ?? 0) + 1)
  return named.map(({ id, name }) => {
    if (uses.get(name) === 1) return name
    let unique = `${name} (${id})`
    while (uses.has(unique)) unique += '′'
    uses.set(unique, 1)
    return unique
  })
}
