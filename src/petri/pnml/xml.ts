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

/** An error at one element of the file. `readXml` turns it into a PnmlError with the element's line. */
export class ElementError extends Error {
  constructor(
    readonly element: XmlElement,
    reason: string,
  ) {
    const { id } = element.attributes
    super(id === undefined ? `<${element.name}> ${reason}` : `${element.name} ${quoted(id)} ${reason}`)
  }
}

const LETTERS_QUOTED = 80
/**
 * The most tags in a file. The parser builds a tree, whose memory depends more on the number of tags than on the file's
 * size.
 */
const MAX_TAGS = 4_000_000

export function quoted(text: string): string {
  return JSON.stringify(text.length > LETTERS_QUOTED ? `${text.slice(0, LETTERS_QUOTED)}…` : text)
}

/**
 * Parses the XML and passes its root element to `interpret`. The parser reads no DTD, so it expands only the five
 * entities that XML itself defines.
 */
export function readXml<T>(source: string, interpret: (root: XmlElement) => T): T {
  // Line breaks are normalized first, because the parser counts only LF as a line and copies a text once for each CR in
  // it.
  const lines = source.replace(/\r\n?/g, '\n')
  // Pasting often leaves white space before the declaration, which XML forbids. Moving it behind the declaration keeps
  // the line numbers right.
  const xml = lines.replace(/^(\s+)(<\?xml[^>]*>)/, '$2$1')
  const root = parseRoot(xml)
  try {
    return interpret(root)
  } catch (error) {
    if (!(error instanceof ElementError)) throw error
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

/**
 * Returns an element's tag without its namespace prefix. The tag is in lower case, because editors disagree about case
 * (`finalMarkings`, `finalmarkings`).
 */
export function tagOf({ name }: XmlElement): string {
  return name.slice(name.indexOf(':') + 1).toLowerCase()
}

export function elementsIn(parent: XmlElement): XmlElement[] {
  return parent.children.filter((node) => node instanceof XmlElement)
}

export function childrenNamed(parent: XmlElement, ...tags: string[]): XmlElement[] {
  return elementsIn(parent).filter((child) => tags.includes(tagOf(child)))
}
