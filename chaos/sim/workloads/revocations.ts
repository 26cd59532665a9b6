import type { Protocol } from '../../../src/api/protocol.js'
import type { SessionView } from '../../../src/api/views/sessions.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { WorkloadContext, Workload } from './workload.js'

const SESSION = 'revocation'
const LEDGER = 'revocation/ledger'
const CARDS = 2

const CARDS_PROTOCOL: Protocol = {
  protocol: 'cards',
  places: { cards: CARDS },
  actions: {
    batch: { hold: 'cards', turns: 'round-robin' },
    brief: { hold: 'cards', maxHold: '100ms' },
    plain: { hold: 'cards' },
    urgent: { hold: { cards: CARDS }, priority: 1, preempts: ['batch', 'brief', 'plain'] },
  },
}

/** No holder finishes `sign`, and no operator finishes it in its own session, so `signed` must stay empty. */
const LEDGER_PROTOCOL: Protocol = {
  protocol: 'ledger',
  places: { pens: CARDS, signed: 0 },
  actions: { sign: { hold: 'pens', give: 'signed', onAbort: 'park' } },
}

/**
 * Grants are revoked in every way. Their holders often keep them after the recall, so that the tokens move at the
 * lease's deadline.
 */
export function revocations({ reference }: WorkloadContext): Workload {
  let fences: number[] = []
  let parkedFences: number[] = []
  /** Cluster version 1 applies an operator's choice to every session of a grant. */
  let hasFinishedInVersion1 = false

  function checkLedger({ marking, holders }: SessionView): void {
    const state = (): string => JSON.stringify({ marking, holders })
    check(marking.pens === CARDS - holders.length, 'tokens are neither made nor lost', state)
    check(marking.signed === 0 || hasFinishedInVersion1, "an operator's choice stays in its session", state)
    parkedFences = holders.filter(({ parked }) => parked).map(({ fence }) => fence)
  }

  async function holdInBothSessions(user: SimUser): Promise<boolean> {
    const { client } = user
    for (const fence of parkedFences)
      await user.call(`settle ${fence}`, client.releaseGrant(LEDGER, { fence, as: 'rollback' }), ['NOT_FOUND'])
    const both = client.all([client.action(SESSION, 'plain'), client.action(LEDGER, 'sign')])
    const outcome = await user.ask(SESSION, 'plain', both, { refusals: ['REVOKED', 'NOT_FOUND'] })
    if (!outcome.ok || !outcome.value) return false
    await user.keep(SESSION, 'plain', outcome.value, user.prng.chance(0.3) ? 1.2 * user.ttlMs : undefined)
    await user.end(SESSION, outcome.value, 'abort')
    return true
  }

  return {
    protocols: { [SESSION]: CARDS_PROTOCOL, [LEDGER]: LEDGER_PROTOCOL },
    mayRunTogether: (actions) => actions.length <= (actions.includes('urgent') ? 1 : CARDS),

    checkSession(view) {
      if (view.name === LEDGER) return checkLedger(view)
      const { marking, holders, waiters } = view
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
      const { client, prng } = user
      // Each of these may meet a session that another client has just closed, or a grant that has just ended.
      if (prng.chance(0.03)) await user.call('close', client.closeSession(SESSION), ['NOT_FOUND'])
      if (fences.length > 0 && prng.chance(0.2)) {
        const [fence, as] = [prng.pick(fences), prng.pick(['finish', 'rollback'] as const)]
        if (as === 'finish' && reference.settings.version < 2) hasFinishedInVersion1 = true
        const release = client.releaseGrant(SESSION, { fence, as })
        await user.call('revoke', release, ['NOT_FOUND'])
      }
      if (prng.chance(0.25)) return holdInBothSessions(user)
      const action = prng.pick(['batch', 'batch', 'brief', 'urgent'])
      const outcome = await user.ask(SESSION, action, client.action(SESSION, action), {
        refusals: ['REVOKED', 'NOT_FOUND'],
      })
      if (!outcome.ok && outcome.code === 'NOT_FOUND') {
        await user.call('create again', client.createSession(SESSION, CARDS_PROTOCOL), ['INVALID'])
      }
      if (!outcome.ok || !outcome.value) return false
      await user.keep(SESSION, action, outcome.value, prng.chance(0.3) ? 1.2 * user.ttlMs : undefined)
      await user.end(SESSION, outcome.value, 'release')
      return true
    },
  }
}
