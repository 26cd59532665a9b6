import { COLOURED, labelOf } from './labels.js'
import type { FlatNet } from './pages.js'
import { childrenNamed, quoted, ElementError, type XmlElement } from './xml.js'

const HIGH_LEVEL_TYPE = /symmetric|high-?level|hlpn|hlcore|colou?red|snnet/i
const HIGH_LEVEL_LABELS = ['hlinitialmarking', 'hlinscription', 'condition']

/** Returns the document's only active net. Throws if there is none, if there are several, or if the net is coloured. */
export function netIn(root: XmlElement): XmlElement {
  const [net, second] = childrenNamed(root, 'net').filter(({ attributes }) => attributes.active !== 'false')
  if (!net) throw new ElementError(root, 'holds no <net>, so this is not a PNML file')
  if (second) throw new ElementError(second, 'is a second net; save each net in a file of its own')
  const { type = '' } = net.attributes
  if (HIGH_LEVEL_TYPE.test(type))
    throw new ElementError(net, `is a coloured net, of the type ${quoted(type)}; ${COLOURED}`)
  return net
}

/** Refuses the features that Petrel does not support, where ignoring them would change which transitions can fire. */
export function refuseUnsupported(root: XmlElement, { places, transitions, arcs }: FlatNet): void {
  // TAPAAL can write colour labels beside the plain counts of a net that has only one colour. It then sets `isColored`
  // to false.
  const isPlain = childrenNamed(root, 'feature').some(({ attributes }) => attributes.isColored === 'false')
  if (!isPlain) for (const nodes of [places, transitions, arcs]) nodes.forEach(refuseColours)
  transitions.forEach(refuseConditions)
  refusePriorities(transitions)
}

function refuseColours(node: XmlElement): void {
  const sorts = childrenNamed(node, 'type').filter((type) => childrenNamed(type, 'structure').length > 0)
  const [label] = [...childrenNamed(node, ...HIGH_LEVEL_LABELS), ...sorts]
  if (label) throw new ElementError(node, `has a <${label.name}>, which makes this a coloured net; ${COLOURED}`)
}

function refuseConditions(transition: XmlElement): void {
  if (labelOf(transition, 'type')?.toUpperCase() === 'XOR') {
    throw new ElementError(transition, 'is an XOR choice, which is not supported; draw a transition for each branch')
  }
  const guard = labelOf(transition, 'guard') ?? 'true'
  if (guard !== 'true') throw new ElementError(transition, `has the guard ${quoted(guard)}; guards are not supported`)
}

/**
 * Refuses a net whose transitions have different priorities. Editors give every transition a priority, so equal ones
 * are accepted. PIPE ignores the priority of a timed transition, and so does this check.
 */
function refusePriorities(transitions: XmlElement[]): void {
  let first: string | undefined
  for (const transition of transitions) {
    const priority = labelOf(transition, 'priority')
    if (priority === undefined || labelOf(transition, 'timed') === 'true') continue
    first ??= priority
    if (priority === first) continue
    const difference = `has the priority ${quoted(priority)} and another has ${quoted(first)}`
    throw new ElementError(transition, `${difference}; priorities are not supported, so make them equal`)
  }
}
