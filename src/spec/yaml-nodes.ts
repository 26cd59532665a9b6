import { type Document, isAlias, isMap, isScalar, isSeq, type Node, type Scalar, type YAMLMap } from 'yaml'
import { type ErrorCode, quote } from '../api/errors.js'
import { describeChangedNumber, isChangedByReading } from '../api/exact-json.js'
import { LIMITS } from '../api/limits.js'

export type Refuse = (offset: number, message: string, code?: ErrorCode) => Error

/**
 * Aliases may add this many characters. That is more than a definition may have, because a merge may override some of
 * what it copies.
 */
const MAX_ADDED_BY_ALIASES = 2 * LIMITS.protocolBytes
const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?$/

const offsetOf = (node: Node): number => node.range?.[0] ?? 0

/**
 * Checks a document's keys and scalars, and replaces each alias with the node that it names. The library's own guard
 * counts the uses of an anchor. What can exhaust the memory is the size of the result, so that is what is bounded here.
 */
export function checkAndExpand(document: Document, refuse: Refuse): void {
  /** An anchor has no size until its node has ended. */
  const anchors = new Map<string, { node: Node; size?: number }>()
  let size = 0
  let addedByAliases = 0

  function expand(node: unknown): unknown {
    if (isAlias(node)) {
      const anchor = anchors.get(node.source)
      const name = quote(`*${node.source}`)
      if (!anchor)
        throw refuse(offsetOf(node), `the alias ${name} has no anchor before it; if it is text, put it in quotes`)
      if (anchor.size === undefined) throw refuse(offsetOf(node), `the alias ${name} is inside its own anchor`)
      size += anchor.size
      addedByAliases += anchor.size
      if (addedByAliases <= MAX_ADDED_BY_ALIASES) return anchor.node
      throw refuse(offsetOf(node), `aliases add more than ${MAX_ADDED_BY_ALIASES} characters to the file`, 'LIMIT')
    }
    size++
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return node
    const sizeBefore = size
    const anchor: { node: Node; size?: number } = { node }
    if (node.anchor) anchors.set(node.anchor, anchor)
    if (isScalar(node)) {
      checkScalar(node, refuse)
      size += node.source?.length ?? 0
    } else if (isSeq(node)) node.items = node.items.map(expand)
    else {
      checkKeys(node, refuse)
      for (const pair of node.items) {
        expand(pair.key)
        pair.value = expand(pair.value)
      }
    }
    anchor.size = 1 + size - sizeBefore
    return node
  }

  expand(document.contents)
}

function checkScalar(scalar: Scalar, refuse: Refuse): void {
  const { tag, value, source = '' } = scalar
  // `when: ! (a && b)` would otherwise lose its negation without a word.
  if (tag === '!') throw refuse(offsetOf(scalar), 'YAML reads a leading ! as a tag; put the value in quotes')
  if (typeof value !== 'number') return
  // YAML also has hexadecimal and octal numbers, which are always whole.
  const isLargeWhole = Number.isInteger(value) && !Number.isSafeInteger(value)
  if (DECIMAL.test(source) ? isChangedByReading(source.replace(/^\+/, '')) : isLargeWhole)
    throw refuse(offsetOf(scalar), `the file has ${describeChangedNumber(source)}`)
}

/** Every key is a name, so it keeps the text that was written, even where YAML would read a number, as in `007`. */
function checkKeys(map: YAMLMap, refuse: Refuse): void {
  const seen = new Map<string, string>()
  for (const { key } of map.items) {
    if (!isScalar(key)) throw refuse(offsetOf(map), 'a key must be plain text')
    // The library marks the merge key, `<<`, with a symbol.
    if (typeof key.value === 'symbol') continue
    const name = (key.value = key.source ?? '')
    const twin = seen.get(name.normalize())
    if (twin !== undefined) {
      const how = twin === name ? '' : ', with its accents encoded differently'
      throw refuse(offsetOf(key), `the key ${quote(name)} appears twice${how}`)
    }
    if (name === '__proto__') throw refuse(offsetOf(key), '"__proto__" cannot be used as a name')
    seen.set(name.normalize(), name)
  }
}
