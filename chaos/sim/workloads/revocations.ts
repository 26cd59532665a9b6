import type { Protocol } from '../../../src/wire/protocol.js'
import { check } from '../violation.js'
import type { Workload } from './workload.js'

const SESSION = 'revocation'
const CARDS = 2

const CARDS_PROTOCOL: Protocol = {
  protocol: 'cards',
  places: { cards: CARDS },
  actions: {
    batch: { hold: 'cards', turns: 'round-robin' },
    brief: { hold: 'cards', maxHold: '100ms' },
    urgent: { hold: { cards: CARDS }, priority: 1, preempts: ['batch', 'brief'] },
  },
}

/** Grants are revoked in every way, and their holders often outstay the recall, so that tokens move by the deadline. */
export function revocations(): Workload {
  let fences: number[] = []
  return {
    protocols: { [SESSION]: CARDS_PROTOCOL },
    mayRunTogether: (actions) => actions.length <= (actions.includes('urgent') ? 1 : CARDS),

    checkSession({ marking, holders, waiters }) {
      const held = holders.reduce((sum, { action }) => sum + (action === 'urgent' ? CARDS : 1), 0)
      check(marking.cards === CARDS - held, 'tokens are neither made nor lost', () =>
        JSON.stringify({ marking, holders, waiters }),
      )
      fences = holders.map(({ fence }) => fence)
    },

    checkSettled({ holders, waiters }) {
      const spared = holders.some(({ action, revoked }) => action !== 'urgent' && !revoked)
      check(!spared || waiters.every(({ action }) => action !== 'urgent'), 'a waiter preempts its victims', () =>
        JSON.stringify({ holders, waiters }),
      )
    },

    async step(user) {
      const { client, dice } = user
      // Each of these may meet a session that another client has just closed, or a grant that has just ended.
      if (dice.chance(0.03)) await user.call('close', client.closeSession(SESSION), ['NOT_FOUND'])
      if (fences.length > 0 && dice.chance(0.2)) {
        const release = client.releaseGrant(SESSION, {
          fence: dice.pick(fences),
          as: dice.pick(['finish', 'rollback']),
        })
        await user.call('revoke', release, ['NOT_FOUND'])
      }
      const action = dice.pick(['batch', 'batch', 'brief', 'urgent'])
      const outcome = await user.ask(SESSION, action, client.action(SESSION, action), {
        refusals: ['REVOKED', 'NOT_FOUND'],
      })
      if (!outcome.ok && outcome.code === 'NOT_FOUND') {
        await user.call('create again', client.createSession(SESSION, CARDS_PROTOCOL), ['INVALID'])
      }
      if (!outcome.ok || !outcome.value) return false
      await user.keep(SESSION, action, outcome.value, dice.chance(0.3) ? 1.2 * user.ttlMs : undefined)
      await user.end(SESSION, outcome.value, 'release')
      return true
    },
  }
}
