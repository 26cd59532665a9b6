import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml'
import { type ErrorCode, PetrelError, printable } from '../api/errors.js'
import { messageOf } from '../base/assert.js'
import { type Path, DefinitionError } from './definition-error.js'
import { checkAndExpand } from './yaml-nodes.js'

/**
 * These hints name characters that come along when text is pasted from a page, and that are hard to see as the cause of
 * an error.
 */
const PASTE_HINTS: [RegExp, string][] = [
  [/\u00a0/, 'the line has a non-breaking space; retype its spaces'],
  [/^```/, 'remove the ``` lines'],
  [/(^|\s)\/[/*]/, 'a comment begins with #, not // or /*'],
]

/**
 * Reads YAML or JSON and hands its value to `interpret`. A syntax error, or a DefinitionError from `interpret`, becomes
 * a PetrelError with the file and line. Without a file name the text was generated, so no line is given.
 */
export function readYaml<T>(source: string, file: string | undefined, interpret: (value: unknown) => T): T {
  // YAML allows a lone CR as a line break, and the library does not.
  const text = source.replace(/\r\n?/g, '\n')
  const lineCounter = new LineCounter()
  const refuse = (offset: number, message: string, code: ErrorCode = 'INVALID'): PetrelError => {
    if (file === undefined) return new PetrelError(code, printable(message))
    const line = Math.max(1, lineCounter.linePos(offset).line)
    const written = text.slice(lineCounter.lineStarts[line - 1], lineCounter.lineStarts[line])
    const hint = PASTE_HINTS.find(([pattern]) => pattern.test(written))?.[1]
    return new PetrelError(code, printable(`${file}:${line}: ${message}${hint ? ` (${hint})` : ''}`))
  }
  // The library's own test for repeated keys takes quadratic time.
  const options = { lineCounter, merge: true, uniqueKeys: false, prettyErrors: false, logLevel: 'error' } as const
  const document = parseDocument(text, options)
  const [syntax] = document.errors
  if (syntax?.code === 'MULTIPLE_DOCS')
    throw refuse(syntax.pos[0], 'a file holds one document, and a second starts here')
  if (syntax?.code === 'RESOURCE_EXHAUSTION') throw refuse(syntax.pos[0], 'the file nests too deeply', 'LIMIT')
  const tag = document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED')
  if (tag) throw refuse(tag.pos[0], 'YAML reads a leading ! as a tag; put the value in quotes')
  if (syntax?.code === 'BLOCK_AS_IMPLICIT_KEY')
    throw refuse(
      syntax.pos[0],
      `${syntax.message}; check the indentation, and put a value that contains ": " in quotes`,
    )
  if (syntax) throw refuse(syntax.pos[0], syntax.message)

  let value: unknown
  try {
    checkAndExpand(document, refuse)
    value = document.toJS()
  } catch (error) {
    throw error instanceof PetrelError ? error : refuse(0, messageOf(error))
  }
  if (value === null) throw refuse(0, 'the file is empty')
  try {
    return interpret(value)
  } catch (error) {
    if (!(error instanceof DefinitionError)) throw error
    throw refuse(offsetOf(document, error.path), describeDefinitionError(error), error.code)
  }
}

export function describeDefinitionError({ path, message }: DefinitionError): string {
  return path.length > 0 ? `${path.map((step) => String(step).slice(0, 60)).join('.')}: ${message}` : message
}

/** Returns the position in the text of the deepest part of the path that the file has. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents
  let offset = 0
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined
    node = pair ? pair.value : isSeq(node) ? node.items[Number(step)] : undefined
    const marker = pair ? pair.key : node
    if (isNode(marker)) offset = marker.range?.[0] ?? offset
  }
  return offset
}
