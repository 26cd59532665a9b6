import type { Protocol } from '../../../src/api/protocol.js'
import type { Participant } from '../../../src/client/index.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { Workload } from './workload.js'

const SESSION = 'club'
const MAX_MEMBERS = 3
/** There are few names, so that a name is enrolled again while calls about its last enrolment are still in flight. */
const NAMES = ['a', 'b', 'c', 'd']

const CLUB: Protocol = {
  protocol: 'club',
  roles: { member: { max: MAX_MEMBERS } },
  places: { floor: 1 },
  actions: { speak: { role: 'member', hold: 'floor' } },
}

/** Participants enrol, take the floor and leave, sometimes in the middle of waiting or holding. */
export function club(): Workload {
  const believed = new Map<Participant, SimUser>()

  async function leave(user: SimUser, member: Participant): Promise<void> {
    believed.delete(member)
    while (!member.signal.aborted) await user.call(`${member.name} leaves`, member.leave())
  }

  return {
    protocols: { [SESSION]: CLUB },
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession({ participants, holders, waiters, marking }) {
      const names: (string | null)[] = participants.map(({ name }) => name)
      check(marking.floor === 1 - holders.length, 'tokens are neither made nor lost', () =>
        JSON.stringify({ marking, holders }),
      )
      check(names.length <= MAX_MEMBERS, 'a role keeps to its max')
      const enrolled = [...holders, ...waiters].every(({ participant }) => names.includes(participant))
      check(enrolled, 'only participants wait and hold')
      for (const [{ name, signal }, user] of believed) {
        const told = signal.aborted || !user.running
        check(
          told || names.includes(name),
          'told first',
          () => `${user.name} counts on the enrolment of ${name}, which has ended`,
        )
      }
    },

    async step(user) {
      const { prng, client } = user
      const name = prng.pick(NAMES)
      const enrolled = await user.call(`enrol ${name}`, client.enroll(SESSION, { name, role: 'member' }), ['FORBIDDEN'])
      if (!enrolled.ok) return false
      const member = enrolled.value
      believed.set(member, user)
      // The request is refused if the leave overtakes it.
      const speaking = user.hold(SESSION, 'speak', member.action('speak'), { refusals: ['FORBIDDEN'] })
      await (prng.chance(0.3) ? user.sleep(prng.scale(1, 500)) : speaking)
      await leave(user, member)
      return speaking
    },
  }
}
