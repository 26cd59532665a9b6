/** Seeds from 1 up to `SEEDS`, or to the few that suit `npm test`. */
export const seeds = (few) => Array.from({ length: Number(process.env.SEEDS ?? few) }, (_, at) => at + 1)

/** Runs `check` for each seed, and names the seed that fails. */
export function forSeeds(few, check) {
  for (const seed of seeds(few)) {
    try {
      check(seed)
    } catch (cause) {
      throw new Error(`seed ${seed}: ${cause.message}`, { cause })
    }
  }
}

/**
 * A small net. No action makes tokens, so it is bounded.
 * `holdsOnly` leaves every token where it began, and `revoking` adds `preempts`, `maxHold` and a param.
 */
export function randomProtocol(prng, { holdsOnly = false, revoking = false } = {}) {
  const upTo = (most) => 1 + Math.floor(prng.next() * most)
  const maybe = (odds, fields) => (prng.chance(odds) ? fields : {})
  const places = ['p', 'q', 'r'].slice(0, upTo(3))
  const names = ['a', 'b', 'c', 'd', 'e'].slice(0, 2 + upTo(3))
  const roles = !holdsOnly && prng.chance(0.3) ? { x: { min: upTo(2) - 1, max: 3 }, y: { max: 3 } } : undefined
  const arc = (weight = prng.pick([1, 1, 1, 2, 3])) => ({ [prng.pick(places)]: weight })
  const guard = () =>
    prng.pick([
      `running.${prng.pick(names)} == 0`,
      `running.${prng.pick(names)} < 2`,
      `tokens.${prng.pick(places)} ${holdsOnly ? '>=' : prng.pick(['<', '>=', '=='])} ${upTo(2)}`,
      ...(roles ? ['count.x >= 1', 'count.y < 2'] : []),
    ])
  const grouped = prng.chance(0.3) ? prng.pick([{ a: 2 }, { a: 3 }, { a: 1, b: 1 }]) : {}
  const action = (name) => {
    const weight = prng.pick([1, 1, 2])
    const moves = !holdsOnly && prng.chance(0.4)
    return {
      ...(moves ? { take: arc(weight), give: arc(weight), ...maybe(0.2, { hold: arc() }) } : { hold: arc() }),
      ...maybe(0.2, { need: arc(1) }),
      ...maybe(holdsOnly ? 0 : 0.15, { unless: arc(upTo(4)) }),
      ...maybe(0.3, { when: guard() }),
      ...maybe(0.2, { priority: prng.pick([-1, 1]) }),
      ...maybe(moves ? 0.4 : 0.05, { instant: true }),
      ...maybe(holdsOnly ? 0 : 0.3, { onAbort: prng.pick(['finish', 'park']) }),
      ...maybe(name in grouped ? 0 : 0.15, { turns: 'round-robin' }),
      ...maybe(roles ? 0.3 : 0, { role: prng.pick(['x', 'y']) }),
    }
  }
  const actions = Object.fromEntries(names.map((name) => [name, action(name)]))
  for (const [name, rules] of revoking ? Object.entries(actions) : []) {
    const victims = names.filter((one) => one !== name && !actions[one].instant && actions[one].onAbort !== 'park')
    if (victims.length > 0 && prng.chance(0.3)) rules.preempts = prng.some(victims)
    if (!rules.instant && prng.chance(0.2)) rules.maxHold = 300
  }
  const counts = Object.fromEntries(places.map((place) => [place, prng.pick([1, 2, 3, 3, 4])]))
  return {
    protocol: 'random',
    patience: prng.pick([100, 250]),
    ...(revoking ? { params: { size: counts.p }, places: { ...counts, p: 'size' } } : { places: counts }),
    roles,
    actions,
    together: 'a' in grouped ? [grouped] : [],
  }
}

export const RECIPE_TARGETS = [
  { recipe: 'lock', name: 'k', action: 'lock' },
  { recipe: 'lock', name: 'l', action: 'lock' },
  { recipe: 'rwLock', name: 'k', action: 'read' },
  { recipe: 'rwLock', name: 'k', action: 'write' },
  ...[1, 2, 3].map((count) => ({ recipe: 'semaphore', name: 'k', action: 'acquire', params: { permits: 3 }, count })),
  { recipe: 'barrier', name: 'k', action: 'wait', params: { parties: 2 } },
]
