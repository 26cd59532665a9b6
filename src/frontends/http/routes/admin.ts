import { z } from 'zod'
import { limitChangesSchema, type MemberChange, type MembersView, nodeNameSchema } from '../../../api/admin.js'
import { memberNamed, SECRET_PREFIX } from '../../../api/admin.js'
import { fieldsOf } from '../../../api/commands.js'
import { type Failure, PetrelError, toFailure } from '../../../api/errors.js'
import { digestOfSecret, idOfDigest } from '../../../machine/core/auth-tokens.js'
import { pagingSchema, readList } from '../paging.js'
import { randomText, type RequestContext } from '../request-context.js'
import { ok, route } from '../route.js'

const newToken = fieldsOf('create-token')

const idOf = (view: MembersView, name: string): number => memberNamed(view, name).memberId

/**
 * A change that names members by id is safe to repeat, and one that names them by name is not. So under a key, the ids
 * that the first call found are kept as its memo.
 */
async function changeMembers(context: RequestContext, plan: (view: MembersView & { leader: string }) => MemberChange) {
  context.requireAdmin()
  let view = await context.query({ type: 'members' })
  // The leader that confirmed the read may have gone since.
  while (view.leader === null) view = await context.query({ type: 'members' })
  let change: MemberChange | Failure
  try {
    change = plan({ ...view, leader: view.leader })
  } catch (error) {
    change = toFailure(error)
  }
  if (context.isKeyed) {
    const { memo } = await context.call({ type: 'skip' }, { memo: JSON.stringify(change) })
    change = JSON.parse(memo) as MemberChange | Failure
  }
  if ('code' in change) throw PetrelError.from(change)
  const { cluster, leader, lastId, members } = await context.query({ type: 'change-members', change })
  return { cluster, leader, lastId, members }
}

export const ADMIN_ROUTES = [
  route({
    name: 'listMembers',
    method: 'GET',
    path: '/v1/members',
    summary: 'The members, as a majority confirms them.',
    answer: 'Members',
    handle: ({ context }) => context.query({ type: 'members' }),
  }),
  route({
    name: 'removeMember',
    method: 'DELETE',
    path: '/v1/members/{member}',
    summary: 'Removes a member, unless the rest would have no majority that answers.',
    answer: 'Members',
    handle: ({ params, context }) =>
      changeMembers(context, (view) => ({ type: 'remove', member: idOf(view, params.member) })),
  }),
  route({
    name: 'transferLeadership',
    method: 'POST',
    path: '/v1/leader/transfer',
    summary: 'Hands the lead to another voter.',
    body: z.strictObject({ to: nodeNameSchema.optional().describe('The default is the voter with the longest log.') }),
    answer: 'Members',
    handle: ({ body: { to }, context }) =>
      changeMembers(context, (view) => {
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
    async handle({ body, context }) {
      const secretFrom = (salt: string): string => SECRET_PREFIX + context.secretFrom(salt)
      const memo = randomText()
      const created = await context.call(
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
    handle: ({ params, context }) => context.call({ type: 'revoke-token', nameOrId: params.token }).then(ok),
  }),
  route({
    name: 'getLimits',
    method: 'GET',
    path: '/v1/limits',
    summary: "The cluster's limits.",
    answer: 'Limits',
    handle: ({ context }) => context.query({ type: 'limits' }),
  }),
  route({
    name: 'setLimits',
    method: 'PATCH',
    path: '/v1/limits',
    summary: 'Changes limits. Null gives one its default back.',
    access: 'vital',
    body: limitChangesSchema,
    answer: 'Ok',
    handle: ({ body, context }) => context.call({ type: 'set-limits', limits: body }).then(ok),
  }),
  route({
    name: 'upgrade',
    method: 'POST',
    path: '/v1/upgrade',
    summary: 'Turns on a version for good. It is refused unless every member is connected and runs that version.',
    body: z.strictObject({ version: fieldsOf('upgrade').version }),
    answer: 'Ok',
    handle: ({ body, context }) => context.call({ type: 'upgrade', ...body }).then(ok),
  }),
]
