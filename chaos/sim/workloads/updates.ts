import type { ActionDefinition, Protocol } from '../../../src/api/protocol.js'
import type { SessionView } from '../../../src/api/views/sessions.js'
import type { Prng } from '../../random.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const SESSION = 'update'
const ACTIONS = ['build', 'deploy', 'test']
/** The places whose tokens are only ever held, so that each missing token must be with some holder. */
const HELD_PLACES = ['left', 'right']
const MAX_WEIGHT = 2

/** The fewest and the most tokens of one place that a grant can have taken. */
type Taken = Record<string, [least: number, most: number]>

/** Every action can start when all tokens are in their places. The place `extra` comes and goes, and shifts the others. */
function randomProtocol(prng: Prng): Protocol {
  const size = (): number => prng.whole(MAX_WEIGHT, MAX_WEIGHT + 1)
  const places = { calls: 4, left: size(), right: size(), ...(prng.chance(0.5) && { extra: 1 }) }
  const randomAction = (): ActionDefinition => ({
    hold: {
      [prng.pick(HELD_PLACES)]: prng.whole(1, MAX_WEIGHT),
      ...(places.extra && prng.chance(0.2) && { extra: 1 }),
    },
    priority: prng.whole(0, 1),
    onAbort: prng.pick(['rollback', 'finish'] as const),
    ...(prng.chance(0.25) && { spend: 'calls', per: prng.pick([100, 300]) }),
  })
  const names = ACTIONS.filter((_, at) => at === 0 || prng.chance(0.8))
  const actions = Object.fromEntries(names.map((name) => [name, randomAction()]))
  return { protocol: 'updated', places, actions, patience: '300ms' }
}

function takenBy({ actions }: Protocol, action: string): Taken {
  const weights = actions?.[action]?.hold as Record<string, number>
  return Object.fromEntries(HELD_PLACES.map((place) => [place, [weights[place] ?? 0, weights[place] ?? 0]]))
}

const isAtRest = ({ marking, definition }: SessionView): boolean =>
  Object.entries(marking).every(([place, tokens]) => tokens === definition.places?.[place])

/** Clients hold the actions of a session whose protocol is replaced again and again. */
export function updates({ reference }: WorkloadContext): Workload {
  const taken = new Map<number, Taken>()
  let latest: SessionView | undefined

  return {
    // The clients create the session, because a run may begin at cluster version 1, which cannot update one.
    protocols: {},
    // How many grants may run depends on the protocols under which they started, which `checkSession` follows.
    mayRunTogether: () => true,

    checkSession(view) {
      const { definition, holders, marking } = view
      // A grant that was made in the same entry as an update may have started under any protocol.
      const isSame = definition === latest?.definition
      const unknown = Object.fromEntries(HELD_PLACES.map((place): [string, Taken[string]] => [place, [0, MAX_WEIGHT]]))
      for (const { fence, action } of holders)
        if (!taken.has(fence)) taken.set(fence, isSame ? takenBy(definition, action) : unknown)
      latest = view
      for (const place of HELD_PLACES) {
        const total = (end: 0 | 1): number =>
          holders.reduce((sum, { fence }) => sum + (taken.get(fence)?.[place]?.[end] ?? 0), 0)
        const missing = Number(definition.places?.[place]) - (marking[place] ?? 0)
        check(missing >= total(0) && missing <= total(1), 'tokens are neither made nor lost', () =>
          JSON.stringify({ place, definition, marking, holders }),
        )
      }
    },

    checkSettled(view) {
      const { definition, waiters } = view
      const isForgotten = waiters.some(({ action }) => isAtRest(view) || !definition.actions?.[action])
      check(!isForgotten, 'no waiter is forgotten', () => JSON.stringify(view))
    },

    checkEnd() {
      check(!latest || isAtRest(latest), 'tokens are neither made nor lost', () => JSON.stringify(latest))
      return 0
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version < 2) return user.hold('lock/not-updated', 'lock', client.lock('not-updated'))
      if (!latest || prng.chance(0.25)) {
        // An update is refused if it would strand a grant, and by a node that has yet to apply the upgrade.
        const updating = client.updateSession(SESSION, randomProtocol(prng), { force: true })
        return (await user.call(`update ${SESSION}`, updating, ['INVALID', 'LIMIT'])).ok
      }
      const burst = Array.from({ length: prng.whole(1, 3) }, () => {
        const action = prng.pick(ACTIONS)
        return user.hold(SESSION, action, client.action(SESSION, action), { refusals: ['NOT_FOUND', 'REVOKED'] })
      })
      return (await Promise.all(burst)).includes(true)
    },
  }
}
