// Seeded ways to spoil bytes and JSON values.

const NUMBERS = [0, 1, 2, 3, -1, 0.5, 1000, 2 ** 31, 2 ** 32, 2 ** 53 - 1, 2 ** 53, 1e308]
const TEXTS = [
  '',
  ' ',
  '__proto__',
  'constructor',
  'toString',
  '\0',
  '\ud800',
  '\u2028\n',
  '"operations":',
  'lock/',
  'x'.repeat(1024),
  'é'.repeat(5000),
]
const OTHERS = [null, true, false, [], {}, [null], [[]], { type: null }, { length: 1e9 }, { toString: 1, valueOf: 1 }]

export const randomBytes = (prng, length) => Buffer.from(Array.from({ length }, () => Math.floor(prng.next() * 256)))
export const someBytes = (prng) => randomBytes(prng, Math.floor(prng.scale(1, 3000)))

/** Flips a bit, cuts the end off, or drops, repeats or adds a stretch. */
export function corruptBytes(prng, bytes) {
  const at = Math.floor(prng.next() * bytes.length)
  const to = at + Math.floor(prng.scale(1, 40))
  const [head, tail] = [bytes.subarray(0, at), bytes.subarray(at)]
  const ways = [
    () => [head, Buffer.of(bytes[at] ^ (1 << prng.whole(0, 7))), tail.subarray(1)],
    () => [head],
    () => [head, bytes.subarray(to)],
    () => [bytes.subarray(0, to), tail],
    () => [head, randomBytes(prng, to - at), tail],
  ]
  return Buffer.concat(prng.pick(ways)())
}

/** The value and all that is inside it, each with its path. */
function partsOf(value, path = []) {
  const inner = typeof value === 'object' && value !== null ? Object.entries(value) : []
  return [{ path, part: value }, ...inner.flatMap(([key, child]) => partsOf(child, [...path, key]))]
}

/** A copy. A field that is set to undefined is left out of its JSON. */
function replaced(value, [key, ...rest], part) {
  if (key === undefined) return part
  const child = replaced(value[key], rest, part)
  return Array.isArray(value) ? value.with(Number(key), child) : { ...value, [key]: child }
}

/** Changes one part, mostly to something of its own kind, so that the result often gets past a schema. */
export function mutate(prng, value) {
  const parts = partsOf(value)
  const { path, part } = prng.pick(parts)
  const kin = parts.map((other) => other.part).filter((other) => typeof other === typeof part)
  const ofItsKind = () => {
    if (typeof part === 'number') return prng.pick([...NUMBERS, part + 1, part - 1])
    if (typeof part === 'string')
      return prng.pick([prng.pick(TEXTS), prng.pick(kin), corruptBytes(prng, Buffer.from(part)).toString()])
    if (Array.isArray(part)) return prng.pick([part.slice(1), [...part, ...part], Array(70).fill(part[0])])
    return typeof part === 'boolean' ? !part : { ...part, [prng.pick(TEXTS)]: prng.pick(parts).part }
  }
  const anything = () => prng.pick([...NUMBERS, ...TEXTS, ...OTHERS, ...(path.length > 0 ? [undefined] : [])])
  return replaced(value, path, prng.chance(0.7) ? ofItsKind() : anything())
}

const kindOf = (value) => (Array.isArray(value) ? 'list' : value === null ? 'null' : typeof value)
const MAY_BE_ABSENT =
  /^(append\.(round|mayBlock)|.*\.(unattended|token|mark|introductions|leaving|replaces|to|\d+\.membership))$/
const NAMES_A_CASE = /\.(type|ballot)$/

/**
 * Each way to give one part of a peer message the wrong kind, as `[what, message]`. It knows nothing of the transport's
 * schema, so that it can find a hole there.
 */
export function malformations(message) {
  return partsOf(message).flatMap(({ path, part }) => {
    const where = [message.type, ...path].join('.')
    const wrong = [null, true, 7, 'seven', [], {}].filter((other) => kindOf(other) !== kindOf(part))
    if (typeof part === 'number') wrong.push(-1, ...(where.endsWith('.stamp') ? [] : [part + 0.5, 2 ** 53]))
    if (NAMES_A_CASE.test(where)) wrong.push('novelty', 'constructor')
    if (path.length > 0 && !MAY_BE_ABSENT.test(where)) wrong.push(undefined)
    return wrong.map((other) => [`${where} as ${JSON.stringify(other)}`, replaced(message, path, other)])
  })
}
