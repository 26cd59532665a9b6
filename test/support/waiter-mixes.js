// Mixes of waiters whose cost for each command must not grow with their number.
import { lock, rwLock, semaphore } from './machine-driver.js'
import { WaiterLoad, times } from './waiter-load.js'

const action = (session, name) => ({ session, action: name })

/** Twenty actions on four places, with random weights, priorities, guards and preemption. */
function randomRules(crowd, { priorities = false, guards = false, preemption = false }) {
  const { prng } = crowd
  const names = times(20, (at) => `a${at}`)
  const rulesOf = (at) => ({
    hold: { [`p${crowd.below(4)}`]: 1 + crowd.below(3) },
    ...(priorities && { priority: crowd.below(8) }),
    ...(guards && prng.chance(0.5) && { when: `running.${prng.pick(names)} < ${1 + crowd.below(4)}` }),
    ...(preemption && at >= 16 && { priority: 10, preempts: names.slice(0, 8) }),
  })
  const places = { p0: 16, p1: 16, p2: 16, p3: 16 }
  crowd.create('rules', { places, actions: Object.fromEntries(names.map((name, at) => [name, rulesOf(at)])) })
  return () => action('rules', prng.pick(names))
}

/** A request under one of `keys` fair keys. `targetsOf` is given the key. Every third key has the weight 4. */
function underKey(crowd, keys, targetsOf, options) {
  const at = crowd.below(keys)
  return { targets: targetsOf(`t${at}`), fair: { key: `t${at}`, weight: at % 3 === 0 ? 4 : 1 }, ...options }
}

/**
 * Each mix is given the number of waiters, and returns a function that draws one more: either its targets, or an object
 * with its targets and options.
 */
export const MIXES = {
  'different counts': (crowd) => () => [semaphore('s', 640_000, 1 + crowd.below(200_000))],
  'few tenants, 1 to 4 permits': (crowd) => () => [lock(`t${crowd.below(32)}`), semaphore('s', 20, 1 + crowd.below(4))],
  'many tenants, 1 to 4 permits': (crowd, size) => () => [
    lock(`t${crowd.below(size / 10)}`),
    semaphore('s', 20, 1 + crowd.below(4)),
  ],
  'tenants with different counts': (crowd) => () => [
    lock(`t${crowd.below(32)}`),
    semaphore('s', 64_000, 1 + crowd.below(8000)),
  ],
  'a lock each, and two shared semaphores': (crowd) => () => [
    lock(`t${crowd.below(1e9)}`),
    semaphore('a', 20, 1 + crowd.below(4)),
    semaphore('b', 1000, 1 + crowd.below(200)),
  ],
  'readers and writers among tenants': (crowd, size) => () => [
    semaphore(`t${crowd.below(size / 10)}`, 2),
    semaphore('s', 20),
    rwLock('schema', crowd.prng.chance(0.02) ? 'write' : 'read'),
  ],
  priorities(crowd, size) {
    const pick = randomRules(crowd, { priorities: true })
    return () => [pick(), lock(`t${crowd.below(size / 10)}`)]
  },
  'guards, two actions at once'(crowd) {
    const pick = randomRules(crowd, { guards: true })
    return () => [pick(), pick()]
  },
  preemption(crowd, size) {
    const pick = randomRules(crowd, { preemption: true })
    return () => [pick(), ...(crowd.prng.chance(0.5) ? [lock(`t${crowd.below(size / 10)}`)] : [])]
  },
  'few fair keys': (crowd) => () => underKey(crowd, 4, () => [semaphore('s', 20)]),
  'many fair keys, each with its own semaphore': (crowd, size) => () =>
    underKey(crowd, size / 3, (key) => [semaphore(key, 2), semaphore('s', 20, 1 + crowd.below(4))]),
  'few fair keys, a lock for each request, and priorities': (crowd) => () =>
    underKey(crowd, 4, (key) => [semaphore(key, 4), lock(`l${crowd.below(1e9)}`), semaphore('s', 20)], {
      priority: crowd.below(3),
    }),
  /** A different mix for each seed: each part is drawn once, and each waiter takes most of the parts. */
  random(crowd, size) {
    const { prng } = crowd
    const pick = randomRules(crowd, {
      priorities: prng.chance(0.6),
      guards: prng.chance(0.6),
      preemption: prng.chance(0.6),
    })
    const tenants = prng.pick([8, 32, size / 10, 1e9])
    const [permits, largest] = prng.pick([[20, 1], [20, 4], [64_000, 8000]]) // prettier-ignore
    const parts = [
      pick,
      () => lock(`t${crowd.below(tenants)}`),
      () => semaphore('s', permits, 1 + crowd.below(largest)),
      () => rwLock('schema', prng.chance(0.02) ? 'write' : 'read'),
    ].filter((_, at) => at === 0 || prng.chance(0.75))
    return () => parts.filter((_, at) => at === 0 || prng.chance(0.85)).map((part) => part())
  },
}

/**
 * Fills a machine with `size` waiters of a mix. `step` is then one round of steady work: a holder finishes or a waiter
 * gives up, revoked holders confirm, and new requests bring the waiters back to their number.
 */
export function fillWith(mix, size, seed = 1) {
  const crowd = new WaiterLoad(seed)
  const draw = MIXES[mix](crowd, size)
  // Most clients have a few requests, so some wait while they hold.
  const clients = times(Math.ceil(size / 4), () => crowd.client())
  let latest
  const refill = () => {
    while (crowd.machine.counts.waiters < size) {
      const drawn = draw()
      const { targets, ...options } = Array.isArray(drawn) ? { targets: drawn } : drawn
      latest = crowd.ask(targets, crowd.prng.pick(clients), options)
    }
  }
  refill()
  const step = () => {
    crowd.now += 5
    const [grant] = crowd.held.splice(crowd.below(crowd.held.length), 1)
    if (grant) crowd.do({ type: 'end', request: grant.request, as: 'finish' }, grant.client)
    if (!grant || crowd.prng.chance(0.1)) crowd.do({ type: 'cancel', request: latest.request }, latest.client)
    refill()
  }
  return { crowd, step }
}
