import { childrenNamed, elementsIn, quoted, ElementError, tagOf, type XmlElement } from './xml.js'

export const COLOURED = 'only place/transition nets can be read, so unfold it first'

const DECORATION = ['graphics', 'toolspecific']
const WHOLE_NUMBER = /^\+?\d+(\.0)?$/

/**
 * Returns the text of a label. The standard puts it in `<text>`, PIPE uses `<value>`, and other editors use an
 * attribute or no wrapper at all.
 */
export function textOf(label: XmlElement): string {
  const [wrapper] = childrenNamed(label, 'text', 'value')
  if (wrapper) return wrapper.text.trim()
  const unknown = elementsIn(label).find((child) => !DECORATION.includes(tagOf(child)))
  if (unknown) throw new ElementError(label, `holds <${unknown.name}> where <text> or <value> is expected`)
  const bare = label.children.map((node) => (node.type === 'text' && 'text' in node ? node.text : '')).join('')
  return (label.attributes.value ?? label.attributes.text ?? bare).trim()
}

/**
 * Returns the text of a node's label, or of the attribute that the editor TAPAAL writes in its place. The result is
 * undefined if the label is absent or blank.
 */
export function labelOf(node: XmlElement, tag: string, attribute = tag): string | undefined {
  const [label, second] = childrenNamed(node, tag.toLowerCase())
  if (second) throw new ElementError(node, `has more than one <${second.name}>`)
  return (label && textOf(label)) || node.attributes[attribute]?.trim() || undefined
}

/** Returns a node's name. A name does not affect behaviour, so a malformed one is never a reason to refuse the file. */
export function nameOf(node: XmlElement): string | undefined {
  const [label] = childrenNamed(node, 'name')
  const [wrapper = label] = label ? childrenNamed(label, 'text', 'value') : []
  return (wrapper?.text ?? node.attributes.name)?.replace(/\s+/g, ' ').trim() || undefined
}

export function wholeNumber(text: string, node: XmlElement, what: string): number {
  if (!WHOLE_NUMBER.test(text)) throw new ElementError(node, `has the ${what} ${quoted(text)}; expected a whole number`)
  if (Number.isSafeInteger(Number(text))) return Number(text)
  throw new ElementError(node, `has the ${what} ${quoted(text)}; the most is ${Number.MAX_SAFE_INTEGER}`)
}

/** Reads the token counts of one net. PIPE writes them by colour, `Default,2,Red,0`, even where it uses only one. */
export class TokenCounts {
  private colour: string | undefined

  read(text: string, node: XmlElement, what: string): number {
    // Text such as `1,000` is a badly written number. It must not be read as zero tokens of the colour "1".
    if (!text.includes(',') || /^[-+\d]*,/.test(text)) return wholeNumber(text, node, what)
    const parts = text.split(',').map((part) => part.trim())
    let total = 0
    for (let at = 0; at < parts.length; at += 2) {
      const count = wholeNumber(parts[at + 1] ?? '', node, what)
      if (count > 0) this.use(parts[at] ?? '', node)
      total += count
    }
    return total
  }

  private use(colour: string, node: XmlElement): void {
    this.colour ??= colour
    if (this.colour === colour) return
    const colours = `${quoted(colour)} tokens beside ${quoted(this.colour)} ones`
    throw new ElementError(node, `uses ${colours}, which makes this a coloured net; ${COLOURED}`)
  }
}
