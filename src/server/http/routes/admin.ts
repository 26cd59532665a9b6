import { z } from 'zod'
import { digestOfSecret, idOfDigest } from '../../../machine/tokens.js'
import { limitChangesSchema, type MemberChange, type MembersView, nodeNameSchema } from '../../../wire/admin.js'
import { memberNamed, SECRET_PREFIX } from '../../../wire/admin.js'
import { fieldsOf } from '../../../wire/commands.js'
import { type Failure, PetrelError, toFailure } from '../../../wire/errors.js'
import { pagingSchema, readList } from '../paging.js'
import { ok, route } from '../route.js'
import { randomText, type Visit } from '../visit.js'

const newToken = fieldsOf('create-token')

const idOf = (view: MembersView, name: string): number => memberNamed(view, name).memberId

/**
 * A change that names members by id is safe to repeat, and one that names them by name is not. So under a key, the ids
 * that the first call found are kept as its memo.
 */
async function changeMembers(visit: Visit, plan: (view: MembersView & { leader: string }) => MemberChange) {
  visit.requireAdmin()
  let view = await visit.ask({ type: 'members' })
  // The leader that confirmed the read may have gone since.
  while (view.leader === null) view = await visit.ask({ type: 'members' })
  let change: MemberChange | Failure
  try {
    change = plan({ ...view, leader: view.leader })
  } catch (error) {
    change = toFailure(error)
  }
  if (visit.isKeyed) {
    const { memo } = await visit.call({ type: 'skip' }, { memo: JSON.stringify(change) })
    change = JSON.parse(memo) as MemberChange | Failure
  }
  if ('code' in change) throw PetrelError.from(change)
  const { cluster, leader, lastId, members } = await visit.ask({ type: 'change-members', change })
  return { cluster, leader, lastId, members }
}

export const ADMIN_ROUTES = [
  route({
    name: 'listMembers',
    method: 'GET',
    path: '/v1/members',
    summary: 'The members, as a majority confirms them.',
    answer: 'Members',
    handle: ({ visit }) => visit.ask({ type: 'members' }),
  }),
  route({
    name: 'removeMember',
    method: 'DELETE',
    path: '/v1/members/{member}',
    summary: 'Removes a member, unless the rest would have no majority that answers.',
    answer: 'Members',
    handle: ({ params, visit }) =>
      changeMembers(visit, (view) => ({ type: 'remove', member: idOf(view, params.member) })),
  }),
  route({
    name: 'transferLeadership',
    method: 'POST',
    path: '/v1/leader/transfer',
    summary: 'Hands the lead to another voter.',
    body: z.strictObject({ to: nodeNameSchema.optional().describe('The default is the voter with the longest log.') }),
    answer: 'Members',
    handle: ({ body: { to }, visit }) =>
      changeMembers(visit, (view) => {
        return { type: 'transfer', from: idOf(view, view.leader), to: to === undefined ? undefined : idOf(view, to) }
      }),
  }),
  route({
    name: 'listTokens',
    method: 'GET',
    path: '/v1/tokens',
    summary: 'The tokens, without their secrets.',
    query: pagingSchema,
    answer: 'Tokens',
    handle: (call) => readList(call, { type: 'tokens' }),
  }),
  route({
    name: 'createToken',
    method: 'POST',
    path: '/v1/tokens',
    summary: 'Creates a token. The cluster keeps only a hash of its secret.',
    body: z.strictObject({ name: newToken.name, scope: newToken.scope.default({ kind: 'client' }) }),
    answer: 'NewToken',
    async handle({ body, visit }) {
      const secretFrom = (salt: string): string => SECRET_PREFIX + visit.secretFrom(salt)
      const memo = randomText()
      const created = await visit.call(
        { type: 'create-token', ...body, digest: digestOfSecret(secretFrom(memo)) },
        { memo },
      )
      const secret = secretFrom(created.memo)
      return { id: idOfDigest(digestOfSecret(secret)), ...body, secret }
    },
  }),
  route({
    name: 'revokeToken',
    method: 'DELETE',
    path: '/v1/tokens/{token}',
    summary: 'Revokes a token. Its polls and streams end at once, and its leases run out.',
    answer: 'Ok',
    handle: ({ params, visit }) => visit.call({ type: 'revoke-token', nameOrId: params.token }).then(ok),
  }),
  route({
    name: 'getLimits',
    method: 'GET',
    path: '/v1/limits',
    summary: "The cluster's limits.",
    answer: 'Limits',
    handle: ({ visit }) => visit.ask({ type: 'limits' }),
  }),
  route({
    name: 'setLimits',
    method: 'PATCH',
    path: '/v1/limits',
    summary: 'Changes limits. Null gives one its default back.',
    access: 'vital',
    body: limitChangesSchema,
    answer: 'Ok',
    handle: ({ body, visit }) => visit.call({ type: 'set-limits', limits: body }).then(ok),
  }),
  route({
    name: 'upgrade',
    method: 'POST',
    path: '/v1/upgrade',
    summary: 'Turns on a version for good. It is refused unless every member is connected and runs that version.',
    body: z.strictObject({ version: fieldsOf('upgrade').version }),
    answer: 'Ok',
    handle: ({ body, visit }) => visit.call({ type: 'upgrade', ...body }).then(ok),
  }),
]
