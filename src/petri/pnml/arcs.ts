import type { PlainArc } from '../plain-net.js'
import { labelOf, textOf, type TokenCounts } from './labels.js'
import type { FlatNet } from './pages.js'
import { childrenNamed, quoted, ElementError, tagOf, type XmlElement } from './xml.js'

/** The words that editors use for an ordinary arc, in lower case and without a trailing "arc". */
const FLOWS = ['', 'normal', 'regular', 'standard', 'input', 'output', 'timed']
const SPECIAL_KINDS = new Map<string, PlainArc['kind']>([
  ['inhibitor', 'inhibitor'],
  ['inhibition', 'inhibitor'],
  ['inhibit', 'inhibitor'],
  ['tapninhibitor', 'inhibitor'],
  ['read', 'read'],
  ['test', 'read'],
  ['biflow', 'read'],
])

export function readArc(arc: XmlElement, net: FlatNet, counts: TokenCounts): PlainArc {
  const special = specialKindOf(arc)
  const source = net.nodeAt(arc, 'source')
  const target = net.nodeAt(arc, 'target')
  if (source.kind === target.kind) throw new ElementError(arc, `joins two ${source.kind}s`)
  // The direction of an inhibitor or read arc is ignored, because the editor Yasper draws an inhibitor from the
  // transition to the place.
  const [place, transition] = source.kind === 'place' ? [source, target] : [target, source]
  const kind = special ?? (place === source ? 'input' : 'output')
  const weight = counts.read(labelOf(arc, 'inscription', 'weight') ?? labelOf(arc, 'weight') ?? '1', arc, 'weight')
  // No place holds fewer than 0 tokens, so an editor that saves 0 for an inhibitor means "no weight".
  return { kind, place: place.index, transition: transition.index, weight: kind === 'inhibitor' ? weight || 1 : weight }
}

function specialKindOf(arc: XmlElement): PlainArc['kind'] | undefined {
  const labels = childrenNamed(arc, 'type', 'arctype', 'kind').map(textOf)
  const words = [tagOf(arc), arc.attributes.type ?? '', ...labels]
    .map((word) => word.toLowerCase().replace(/[ _-]?arc$/, ''))
    .filter((word) => !FLOWS.includes(word))
  const kinds = words.map((word) => {
    const kind = SPECIAL_KINDS.get(word)
    if (kind) return kind
    throw new ElementError(arc, `is of the type ${quoted(word)}; only normal, inhibitor and read arcs are supported`)
  })
  if (new Set(kinds).size > 1) throw new ElementError(arc, 'is marked both as an inhibitor and as a read arc')
  return kinds[0]
}
