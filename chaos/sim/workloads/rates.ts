import { assertDefined } from '../../../src/base/assert.js'
import { LateGrantChecks } from '../checks/late-grants.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const RATES = { calls: { limit: 3, per: 300 }, words: { limit: 10, per: 1000 } }

type RateName = keyof typeof RATES

/** What one grant has taken from one rate. `cost` stays 0 until a client has seen the grant and used it. */
interface Spending {
  at: number
  cost: number
}

/**
 * Clients spend from one rate or from two at once. They charge more or less than they asked for, give up waiting while a
 * grant is on its way, and pause the rates. What they really use must never exceed a limit in any window of log time,
 * and they must never be given a late grant.
 */
export function rates({ reference, drift, prng: faults }: WorkloadContext): Workload {
  const lateGrants = new LateGrantChecks(drift)
  /** The grants of each rate, by fence. */
  const spendings = { calls: new Map<number, Spending>(), words: new Map<number, Spending>() }
  /** The log time until which each rate is certainly paused, according to the pauses that have been acknowledged. */
  const pausedUntil = { calls: 0, words: 0 }
  const users = new Map<string, SimUser>()
  const now = (): number => reference.time ?? 0

  function checkWindows(name: RateName): void {
    const { limit, per } = RATES[name]
    const all = [...spendings[name].values()]
    for (const { at: start } of all) {
      const used = all.reduce((sum, { at, cost }) => (at >= start && at < start + per ? sum + cost : sum), 0)
      check(used <= limit, 'a rate keeps its limit', () => `${name} granted ${used} in the ${per} ms from ${start}`)
    }
  }

  /** Cuts a client off while its grant is on its way, so that the grant arrives late. A label begins with a user's name. */
  function delayGrant(label: string | null): void {
    const user = users.get(label?.split('.')[0] ?? '')
    if (!user?.running) return
    const until = user.host.clock.now() + faults.between(100, 500)
    user.cutOff(() => user.host.clock.now() >= until)
  }

  async function pause(user: SimUser, name: RateName): Promise<boolean> {
    const ms = Math.ceil(user.prng.scale(10, 1000))
    const until = now() + ms
    const { ok } = await user.call(`pause ${name}`, user.client.rate(name).pause(ms))
    if (ok) pausedUntil[name] = Math.max(pausedUntil[name], until)
    return ok
  }

  async function spend(user: SimUser, names: RateName[]): Promise<boolean> {
    const { client, prng } = user
    const asked = names.map((name) => ({ name, cost: prng.pick([1, 1, 2, RATES[name].limit]) }))
    const target = client.all(asked.map(({ name, cost }) => client.rate(name, { ...RATES[name], cost })))
    const beganAt = user.host.clock.now()
    const outcome = await user.ask(`rate/${names.join(' and ')}`, 'spend', target)
    if (!outcome.ok || !outcome.value) return false
    const grant = outcome.value
    const per = Math.min(...names.map((name) => RATES[name].per))
    for (const { name, cost } of asked) {
      const spending = assertDefined(spendings[name].get(grant.fence), 'the grant')
      lateGrants.received(user, beganAt, now() - spending.at, per)
      const charged = prng.pick([cost, cost, cost, cost - 1, cost + 2])
      if (charged !== cost) grant.charge(name, charged)
      // What is charged beyond the grant could not be known in advance, so the limit does not cover it.
      spending.cost = Math.min(cost, charged)
      checkWindows(name)
    }
    await user.sleep(prng.scale(1, 1500))
    await user.call(`release ${grant.fence}`, prng.chance(0.8) ? grant.release() : grant.abort())
    return true
  }

  return {
    protocols: {},
    mayRunTogether: () => true,

    checkSession({ name: session, marking, holders, definition }) {
      const name = session.slice('rate/'.length) as RateName
      const isWithin = assertDefined(marking.available, 'the tokens') <= Number(definition.params?.limit)
      check(isWithin, 'tokens are neither made nor lost', () => `${name} has ${marking.available} tokens`)
      for (const { fence, label } of holders.filter((holder) => !spendings[name].has(holder.fence))) {
        check(now() >= pausedUntil[name], 'a paused rate grants nothing', () => `${name} granted fence ${fence}`)
        spendings[name].set(fence, { at: now(), cost: 0 })
        if (name === 'words' && faults.chance(0.2)) delayGrant(label)
      }
    },

    async step(user) {
      const { prng } = user
      users.set(user.name, user)
      // Cluster version 1 has no rates.
      if (reference.settings.version < 2) return user.hold('lock/unrated', 'lock', user.client.lock('unrated'))
      const names = prng.shuffled(Object.keys(RATES) as RateName[]).slice(0, prng.pick([1, 2]))
      if (prng.chance(0.15)) {
        // Two pauses overlap, so that the shorter one could cut the longer one short.
        const name = prng.pick(names)
        return (await Promise.all([pause(user, name), pause(user, name)])).includes(true)
      }
      const burst = Array.from({ length: prng.pick([1, 1, 3]) }, () => spend(user, names))
      return (await Promise.all(burst)).includes(true)
    },
  }
}
