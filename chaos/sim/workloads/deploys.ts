import type { Protocol } from '../../../src/wire/protocol.js'
import type { User } from '../user.js'
import { check } from '../violation.js'
import type { Workload } from './workload.js'

const SESSION = 'deploys'
const SLOTS = 2

/** The patience is short so that its timers fire, and must survive restores, in most runs. */
const DEPLOYS: Protocol = {
  protocol: 'deploys',
  patience: '150ms',
  places: { slots: SLOTS, schema: 1 },
  actions: {
    deploy: { hold: 'slots', need: 'schema' },
    hotfix: { hold: 'slots', need: 'schema', priority: 1, onAbort: 'finish' },
    migrate: { hold: 'schema', when: 'running.deploy + running.hotfix == 0', onAbort: 'park' },
  },
}

const migrations = (actions: string[]): number => actions.filter((action) => action === 'migrate').length

/** A compound rule, with priorities, reservations, and parked grants for an operator to settle. */
export function deploys(): Workload {
  let parkedFence: number | undefined

  async function settle(user: User, fence: number): Promise<void> {
    const as = user.dice.pick(['finish', 'rollback'] as const)
    // Another client may settle it first.
    await user.call(`settle ${fence}`, user.client.releaseGrant(SESSION, { fence, as }), ['NOT_FOUND'])
  }

  return {
    protocols: { [SESSION]: DEPLOYS },
    mayRunTogether: (actions) => actions.length <= (migrations(actions) > 0 ? 1 : SLOTS),

    checkSession({ marking, holders }) {
      const migrating = migrations(holders.map(({ action }) => action))
      const conserved = marking.schema === 1 - migrating && marking.slots === SLOTS - (holders.length - migrating)
      check(conserved, 'tokens are neither made nor lost', () => JSON.stringify({ marking, holders }))
      parkedFence = holders.find(({ parked }) => parked)?.fence
    },

    async step(user) {
      if (parkedFence !== undefined) await settle(user, parkedFence)
      const action = user.dice.pick(['deploy', 'deploy', 'hotfix', 'migrate'])
      return user.hold(SESSION, action, user.client.action(SESSION, action))
    },
  }
}
