import { childrenNamed, elementsIn, quoted, ElementError, tagOf, XmlElement } from './xml.js'

export interface NetNode {
  kind: 'place' | 'transition'
  index: number
}

const ARC_TAGS = ['arc', 'inputarc', 'outputarc', 'inhibitorarc', 'readarc', 'resetarc', 'transportarc']

/**
 * Collects the places, transitions and arcs of all pages of a net. It descends only into pages, so nothing inside a
 * `<toolspecific>` element is mistaken for a node.
 */
export class FlatNet {
  readonly places: XmlElement[] = []
  readonly transitions: XmlElement[] = []
  readonly arcs: XmlElement[] = []
  readonly finalMarkings: XmlElement[] = []
  private readonly nodes = new Map<string, NetNode>()
  private readonly references = new Map<string, XmlElement>()

  constructor(private readonly net: XmlElement) {
    // The list grows as pages are found, so deep nesting needs no recursion and the nodes of outer pages come first.
    const pages = [net]
    for (const page of pages) {
      for (const element of contentsOf(page)) {
        if (tagOf(element) === 'page') pages.push(element)
        else this.add(element)
      }
    }
    for (const [id, reference] of this.references) this.resolve(id, reference)
  }

  /** Returns the place or transition that an attribute names, directly or through reference nodes. */
  nodeAt(element: XmlElement, attribute: string): NetNode {
    const id = required(element, attribute)
    const node = this.nodes.get(id)
    if (!node) throw new ElementError(element, `has the ${attribute} ${quoted(id)}, which is no place or transition`)
    return node
  }

  private add(element: XmlElement): void {
    const tag = tagOf(element)
    if (tag === 'place' || tag === 'transition') {
      if (tag === 'place' && this.isBoundary(element)) return
      const list = tag === 'place' ? this.places : this.transitions
      this.nodes.set(this.newId(element), { kind: tag, index: list.push(element) - 1 })
    } else if (tag === 'referenceplace' || tag === 'referencetransition') {
      this.references.set(this.newId(element), element)
    } else if (ARC_TAGS.includes(tag)) {
      this.arcs.push(element)
    } else if (tag === 'finalmarkings' || tag === 'finalmarking') {
      const markings = childrenNamed(element, 'marking')
      for (const marking of markings) this.finalMarkings.push(marking)
      if (childrenNamed(element, 'place').length > 0) this.finalMarkings.push(element)
    } else if (tag === 'instance' || tag === 'initialmarking' || tag === 'initialmarkings') {
      throw new ElementError(element, 'is not supported in a net or a page')
    }
  }

  /** Whether the place is a subprocess's copy of a place that the surrounding net has already declared. */
  private isBoundary(place: XmlElement): boolean {
    const { parent } = place
    const inSubprocess = parent !== this.net && parent instanceof XmlElement && tagOf(parent) === 'net'
    return inSubprocess && this.nodes.get(required(place, 'id'))?.kind === 'place'
  }

  private newId(element: XmlElement): string {
    const id = required(element, 'id')
    if (this.nodes.has(id) || this.references.has(id)) throw new ElementError(element, 'has the id of another node')
    return id
  }

  /** Resolves a whole chain of reference nodes at once, so that no link is followed twice. */
  private resolve(id: string, reference: XmlElement): void {
    const chain = new Map([[id, reference]])
    let last = reference
    while (!this.nodes.has(required(last, 'ref'))) {
      const nextId = required(last, 'ref')
      const next = this.references.get(nextId)
      if (!next) break
      if (chain.has(nextId)) throw new ElementError(next, 'is in a cycle of references')
      chain.set(nextId, next)
      last = next
    }
    const node = this.nodeAt(last, 'ref')
    for (const [linkId, link] of chain) {
      if (tagOf(link) !== `reference${node.kind}`) throw new ElementError(link, `refers to a ${node.kind}`)
      this.nodes.set(linkId, node)
    }
  }
}

function required(element: XmlElement, attribute: string): string {
  const value = element.attributes[attribute]
  if (value === undefined) throw new ElementError(element, `has no ${attribute}`)
  return value
}

/**
 * Returns the elements of a net or a page. The editor WoPeD saves a subprocess as a page that has the id of a
 * transition and holds a net. That inner net replaces the transition and its arcs, so those are left out.
 */
function contentsOf(container: XmlElement): XmlElement[] {
  const [inner] = childrenNamed(container, 'net')
  const elements = elementsIn(inner ?? container)
  const subprocesses = new Set(
    elements.filter((page) => tagOf(page) === 'page' && childrenNamed(page, 'net').length > 0).map(idOf),
  )
  const isReplaced = (element: XmlElement): boolean => {
    const { id, source, target } = element.attributes
    if (tagOf(element) === 'transition') return id !== undefined && subprocesses.has(id)
    return [source, target].some((end) => end !== undefined && subprocesses.has(end))
  }
  return subprocesses.size === 0 ? elements : elements.filter((element) => !isReplaced(element))
}

const idOf = (element: XmlElement): string | undefined => element.attributes.id
