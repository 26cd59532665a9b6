// Writes users' values as JSON, by one rule for bodies, states, inputs, outputs, form values and data objects.
import { quote } from './errors.js'

export type JsonPath = (string | number)[]

/** A path is shown by this many of its last steps, so that the cause still fits in a message. */
const SHOWN_STEPS = 12

/** Writes a path as JavaScript would, such as `items[2].price`. */
export function describePath(path: JsonPath): string {
  const steps = path.slice(-SHOWN_STEPS).map((step) => {
    if (typeof step === 'number') return `[${step}]`
    return /^[A-Za-z_$][\w$]{0,63}$/.test(step) ? `.${step}` : `[${quote(step)}]`
  })
  return (path.length > SHOWN_STEPS ? '…' : '') + steps.join('').replace(/^\./, '')
}

/** The name of a built-in type, such as `Date`. Unlike `instanceof`, this works for values from another realm. */
export const typeTagOf = (value: unknown): string => Object.prototype.toString.call(value).slice('[object '.length, -1)

/** Each realm, such as a test runner's `vm` context, has its own `Object.prototype`, so prototypes are judged by their shape. */
function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object | null
  if (typeTagOf(value) !== 'Object') return false
  if (prototype === null || prototype === Object.prototype) return true
  return Object.getPrototypeOf(prototype) === null && Object.keys(prototype).length === 0
}

/** In every realm `Array.prototype` is itself an array, and the prototype of a subclass is not. */
const isPlainArray = (value: object): value is unknown[] =>
  Array.isArray(value) && Array.isArray(Object.getPrototypeOf(value))

function describeRefused(value: unknown): string {
  if (value === undefined || typeof value === 'number') return String(value)
  if (typeof value !== 'object' || value === null) return `a ${typeof value}`
  const tag = typeTagOf(value)
  if (ArrayBuffer.isView(value) || tag === 'ArrayBuffer') return 'bytes, which can only be a whole body,'
  const name = (value.constructor as { name?: unknown } | undefined)?.name
  const type = typeof name === 'string' && /^[\w$]{1,64}$/.test(name) && name !== 'Object' ? name : tag
  if (type === 'Object') return 'an object that inherits properties'
  return `${/^[AEIO]/i.test(type) ? 'an' : 'a'} ${type}`
}

/**
 * Writes a value as JSON that reads back as the same value. A valid Date becomes its ISO text, and a property that is
 * undefined is left out. Anything else that JSON would change is an error that names its path. No `toJSON` is called.
 *
 * Returns undefined as soon as the text is known to be longer than `mostLength`.
 */
export function writePlainJson(root: unknown, mostLength: number): string | undefined {
  const path: JsonPath = []
  const ancestors = new Set<object>()
  let text = ''

  function refuse(what: string): never {
    throw new TypeError(`it holds ${path.length > 0 ? `${what} at ${describePath(path)}` : what.replace(/,$/, '')}`)
  }

  function write(value: unknown): void {
    if (typeof value === 'string' || typeof value === 'boolean' || value === null || Number.isFinite(value))
      text += JSON.stringify(value)
    else if (typeof value !== 'object') refuse(describeRefused(value))
    else if (ancestors.has(value)) refuse('a circular reference')
    else if (isPlainArray(value)) writeArray(value)
    else if (isPlainObject(value)) writeObject(value as Record<string, unknown>)
    else if (typeTagOf(value) !== 'Date') refuse(describeRefused(value))
    else if (Number.isNaN((value as Date).getTime())) refuse('an invalid Date')
    else text += `"${(value as Date).toISOString()}"`
  }

  function writeChild(step: string | number, value: unknown): void {
    path.push(step)
    write(value)
    path.pop()
  }

  function writeArray(array: unknown[]): void {
    ancestors.add(array)
    text += '['
    for (let index = 0; index < array.length; index++) {
      if (text.length > mostLength) return
      if (index > 0) text += ','
      writeChild(index, array[index])
    }
    if (Object.values(array).length > array.length) refuse('an array with named properties')
    text += ']'
    ancestors.delete(array)
  }

  function writeObject(object: Record<string, unknown>): void {
    if (Object.getOwnPropertySymbols(object).some((key) => Object.prototype.propertyIsEnumerable.call(object, key)))
      refuse('an object with a symbol as a key')
    ancestors.add(object)
    text += '{'
    let separator = ''
    for (const [key, value] of Object.entries(object)) {
      if (text.length > mostLength) return
      if (value === undefined) continue
      text += `${separator}${JSON.stringify(key)}:`
      separator = ','
      writeChild(key, value)
    }
    text += '}'
    ancestors.delete(object)
  }

  write(root)
  return text.length > mostLength ? undefined : text
}
