import { parseXml, XmlElement, XmlError } from '@rgrove/parse-xml'

export { XmlElement }

export class PnmlError extends Error {
  override readonly name = 'PnmlError'

  constructor(
    message: string,
    readonly line?: number,
  ) {
    super(message)
  }
}

/** Something wrong at one element. `readXml` adds the line. */
export class Refusal extends Error {
  constructor(
    readonly element: XmlElement,
    reason: string,
  ) {
    const { id } = element.attributes
    super(id === undefined ? `<${element.name}> ${reason}` : `${element.name} ${quoted(id)} ${reason}`)
  }
}

const LETTERS_QUOTED = 80
/** The parser builds a tree, whose memory follows the number of tags more than the size of the file. */
const MAX_TAGS = 4_000_000

export function quoted(text: string): string {
  return JSON.stringify(text.length > LETTERS_QUOTED ? `${text.slice(0, LETTERS_QUOTED)}…` : text)
}

/** Hands the root element to `interpret`. The parser reads no DTD, so it expands no entity beyond XML's own five. */
export function readXml<T>(source: string, interpret: (root: XmlElement) => T): T {
  // The parser counts only LF as a line, and copies a text once for each CR in it.
  const lines = source.replace(/\r\n?/g, '\n')
  // Pasting often leaves blanks before the declaration, which XML forbids. Behind it they keep the line numbers.
  const xml = lines.replace(/^(\s+)(<\?xml[^>]*>)/, '$2$1')
  const root = parseRoot(xml)
  try {
    return interpret(root)
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    throw new PnmlError(error.message, xml.slice(0, error.element.start).split('\n').length)
  }
}

function parseRoot(xml: string): XmlElement {
  for (let at = xml.indexOf('<'), tags = 1; at >= 0; at = xml.indexOf('<', at + 1), tags++) {
    if (tags > MAX_TAGS) throw new PnmlError(`the file has more than ${MAX_TAGS} tags`)
  }
  try {
    const { root } = parseXml(xml, { includeOffsets: true })
    if (root) return root
    throw new PnmlError('the file has no XML element')
  } catch (error) {
    if (error instanceof RangeError) throw new PnmlError('the file nests too deeply')
    if (!(error instanceof XmlError)) throw error
    const [cause = ''] = error.message.split(' (line ', 1)
    throw new PnmlError(`not well-formed XML: ${cause.slice(0, 2 * LETTERS_QUOTED)}`, error.line)
  }
}

/** Without its namespace prefix, and in lower case because editors disagree (`finalMarkings`, `finalmarkings`). */
export function tagOf({ name }: XmlElement): string {
  return name.slice(name.indexOf(':') + 1).toLowerCase()
}

export function elementsIn(parent: XmlElement): XmlElement[] {
  return parent.children.filter((node) => node instanceof XmlElement)
}

export function childrenNamed(parent: XmlElement, ...tags: string[]): XmlElement[] {
  return elementsIn(parent).filter((child) => tags.includes(tagOf(child)))
}
