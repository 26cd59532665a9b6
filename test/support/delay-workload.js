import { rate, semaphore } from './machine-driver.js'
import { Workload } from './workload.js'

export const RATE_TARGETS = [...[1, 1, 2, 4].map((cost) => rate('k', 4, 300, cost)), rate('l', 2, 500)]

/** A workload whose protocols spend tokens and let them cool down, and whose clients use, charge and pause rates. */
export class DelayWorkload extends Workload {
  constructor(seed, system, options) {
    super(seed, system, options)
    this.recipes = [...this.recipes, ...this.prng.some(RATE_TARGETS)]
  }

  create(session) {
    const { prng } = this
    const protocol = this.protocols.get(session)
    for (const rules of protocol.protocol === 'random' ? Object.values(protocol.actions) : []) {
      if (prng.chance(0.25))
        Object.assign(rules, { spend: prng.pick(Object.keys(protocol.places)), per: prng.pick([120, 450]) })
      if (rules.hold && prng.chance(0.25)) rules.cooldown = prng.pick([70, 230])
    }
    // The new name keeps a session that is created again from getting more delays.
    protocol.protocol = 'delayed'
    super.create(session)
  }

  step() {
    const { prng } = this
    if (!prng.chance(0.02)) return super.step()
    this.do(this.admin, { type: 'pause-rate', name: prng.pick(['k', 'l']), ms: prng.pick([60, 400]) })
  }

  end(client, request, operation) {
    const { prng } = this
    const charges = [{ rate: prng.pick(['k', 'l']), cost: prng.pick([0, 1, 3, 7]) }]
    super.end(client, request, operation.type === 'end' && prng.chance(0.5) ? { ...operation, charges } : operation)
  }

  change() {
    const { prng, admin } = this
    if (prng.chance(0.6)) return super.change()
    const params = prng.pick([{ limit: 0 }, { limit: 9 }, { per: 100 }, { limit: null, per: null }])
    this.do(
      admin,
      prng.chance(0.2) ? { type: 'close-session', session: 'rate/k' } : { type: 'set', session: 'rate/k', params },
    )
  }
}

/** A workload in which fair keys contend for rates, and most requests also need a small semaphore of their own key. */
export class TenantWorkload extends DelayWorkload {
  constructor(seed, system, options) {
    super(seed, system, { ...options, ordering: true })
  }

  ask(client, _targets, manner) {
    const { prng } = this
    this.order = super.orderFor([])
    const targets = [rate('k', 8, 600, prng.pick([1, 1, 1, 2]))]
    if (prng.chance(0.8)) targets.unshift(semaphore(`own-${this.order.fair?.key}`, 1))
    if (prng.chance(0.2)) targets.push(rate('l', 4, 500))
    super.ask(client, targets, manner)
  }

  orderFor() {
    return this.order
  }
}
