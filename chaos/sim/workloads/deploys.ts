import type { Protocol } from '../../../src/api/protocol.js'
import { OrderChecks } from '../checks/order.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { WorkloadContext, Workload } from './workload.js'

const SESSION = 'deploys'
const SLOTS = 2

/** With the short patience, timers fire and must survive restores. The long patience outlasts any run. */
const PATIENCE = { short: '150ms', long: '1h' }

const DEPLOYS: Protocol = {
  protocol: 'deploys',
  places: { slots: SLOTS, schema: 1, previews: 1 },
  actions: {
    deploy: { hold: 'slots', need: 'schema' },
    hotfix: { hold: 'slots', need: 'schema', priority: 1, onAbort: 'finish' },
    preview: { hold: ['slots', 'previews'], need: 'schema' },
    migrate: { hold: 'schema', when: 'running.deploy + running.hotfix + running.preview == 0', onAbort: 'park' },
  },
}

const migrations = (actions: string[]): number => actions.filter((action) => action === 'migrate').length

/** Clients deploy under a compound rule, with priorities, reservations, and parked grants that an operator settles. */
export function deploys({ prng, reference }: WorkloadContext): Workload {
  const patient = prng.chance(0.5)
  const order = new OrderChecks(patient, (action) => action === 'preview' && reference.settings.version >= 2)
  let parkedFence: number | undefined

  async function settle(user: SimUser, fence: number): Promise<void> {
    const as = user.prng.pick(['finish', 'rollback'] as const)
    // Another client may settle the grant first.
    await user.call(`settle ${fence}`, user.client.releaseGrant(SESSION, { fence, as }), ['NOT_FOUND'])
  }

  return {
    protocols: { [SESSION]: { ...DEPLOYS, patience: patient ? PATIENCE.long : PATIENCE.short } },
    mayRunTogether: (actions) => actions.length <= (migrations(actions) > 0 ? 1 : SLOTS),

    checkSession(view) {
      const { marking, holders } = view
      const migrating = migrations(holders.map(({ action }) => action))
      const conserved = marking.schema === 1 - migrating && marking.slots === SLOTS - (holders.length - migrating)
      check(conserved, 'tokens are neither made nor lost', () => JSON.stringify({ marking, holders }))
      order.changed(view)
      parkedFence = holders.find(({ parked }) => parked)?.fence
    },

    checkSettled({ marking, holders, waiters }) {
      const actions = [...holders, ...waiters].map(({ action }) => action)
      if (reference.settings.version < 2 || marking.slots === 0 || migrations(actions) > 0) return
      // A preview that holders have passed may have come to reserve the slots too, and the reason then says so.
      const isUsed =
        waiters.every(({ action }) => action === 'preview') ||
        reference.views.waits().some(({ blockedBy }) => blockedBy.includes('only in turn'))
      check(isUsed, 'a capped class idles no slot', () => JSON.stringify({ marking, waiters }))
    },

    async step(user) {
      if (parkedFence !== undefined) await settle(user, parkedFence)
      const action = user.prng.pick(['deploy', 'deploy', 'hotfix', 'migrate', 'preview'])
      // Previews come in bursts, so that some wait for their cap while a slot is free.
      const burst = Array.from({ length: action === 'preview' ? 3 : 1 }, () =>
        user.hold(SESSION, action, user.client.action(SESSION, action)),
      )
      return (await Promise.all(burst)).includes(true)
    },
  }
}
