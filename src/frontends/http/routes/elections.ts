// The route that says who leads an election. A candidate asks to lead as it takes a lock, through routes/requests.ts.
import { decodeLeader } from '../../../api/elections.js'
import { route } from '../route.js'

export const ELECTION_ROUTES = [
  route({
    name: 'getElection',
    method: 'GET',
    path: '/v1/elections/{election}',
    summary: "The value and the fence of an election's leader, as confirmed by a majority.",
    answer: 'Election',
    async handle({ params: { election }, context }) {
      const leader = await context.query({ type: 'leader', election })
      return { leader: leader && decodeLeader(leader) }
    },
  }),
]
