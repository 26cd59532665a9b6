import type { Protocol } from '../../../src/api/protocol.js'
import { assertDefined } from '../../../src/base/assert.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const SESSION = 'cooldown'
const COOLDOWN_MS = 200

const PRINTER: Protocol = {
  protocol: 'printer',
  places: { printer: 1 },
  actions: { print: { hold: 'printer', cooldown: COOLDOWN_MS } },
}

/** One grant of the printer, in log time. A grant that no client has used may be rolled back without a cooldown. */
interface Use {
  endedAt?: number
  nextGrantedAt?: number
  isUsed: boolean
}

/** Clients hold a token that must rest after each use, whether the grant is released, aborted or lost with its lease. */
export function cooldowns({ reference }: WorkloadContext): Workload {
  const uses = new Map<number, Use>()
  let latest: Use | undefined
  let isCreated = false

  function checkRested({ endedAt, nextGrantedAt, isUsed }: Use): void {
    if (!isUsed || endedAt === undefined || nextGrantedAt === undefined) return
    const restMs = nextGrantedAt - endedAt
    check(restMs >= COOLDOWN_MS, 'a token rests for its cooldown', () => `it rested for ${restMs} ms from ${endedAt}`)
  }

  return {
    // The clients create the session, because a run may begin at cluster version 1, which has no cooldowns.
    protocols: {},
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession({ marking, holders }) {
      const now = reference.time ?? 0
      const tokens = assertDefined(marking.printer, 'the printer') + holders.length
      check(tokens <= 1, 'tokens are neither made nor lost', () => JSON.stringify({ marking, holders }))
      const fence = holders[0]?.fence
      if (fence !== undefined && uses.has(fence)) return
      if (latest) latest.endedAt ??= now
      if (fence === undefined) return
      if (latest) checkRested(Object.assign(latest, { nextGrantedAt: now }))
      uses.set(fence, (latest = { isUsed: false }))
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version < 2) return user.hold('lock/uncooled', 'lock', client.lock('uncooled'))
      if (!isCreated) {
        // A node that has yet to apply the upgrade refuses the protocol.
        if (!(await user.call(`create ${SESSION}`, client.createSession(SESSION, PRINTER), ['INVALID'])).ok)
          return false
        isCreated = true
      }
      const outcome = await user.ask(SESSION, 'print', client.action(SESSION, 'print'))
      if (!outcome.ok || !outcome.value) return false
      const grant = outcome.value
      checkRested(Object.assign(assertDefined(uses.get(grant.fence), 'the grant'), { isUsed: true }))
      await user.keep(SESSION, 'print', grant)
      await user.end(SESSION, grant, prng.pick(['release', 'abort']))
      return true
    },
  }
}
