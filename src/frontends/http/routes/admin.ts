// The routes for operators: members, tokens, limits and upgrades.
import { z } from 'zod'
import { type MemberChange, nodeNameSchema } from '../../../api/admin.js'
import { memberNamed, SECRET_PREFIX } from '../../../api/admin.js'
import { type Failure, PetrelError, toFailure } from '../../../api/errors.js'
import { fieldsOf } from '../../../api/operations.js'
import type { MembersView } from '../../../api/views/cluster.js'
import { digestOfSecret, idOfDigest } from '../../../machine/core/auth-tokens.js'
import { operationRoute } from '../operation-route.js'
import { pagingSchema, readList } from '../paging.js'
import { randomText, type RequestContext } from '../request-context.js'
import { route } from '../route.js'

const newToken = fieldsOf('create-token')

const idOf = (view: MembersView, name: string): number => memberNamed(view, name).memberId

/**
 * Changes the membership. A caller names members by name, which is not safe to repeat, so `plan` finds their ids:
 *
 * 1. A request removes the member n2, and its response is lost.
 * 2. An operator adds a new member that is also named n2.
 * 3. The caller repeats its request, which must not remove the new member.
 *
 * With an idempotency key, the change that the first request planned is therefore kept as the memo of a `skip`.
 */
async function changeMembers(context: RequestContext, plan: (view: MembersView & { leader: string }) => MemberChange) {
  context.requireAdmin()
  let view = await context.query({ type: 'members' })
  // The leader that confirmed the read may have stepped down since, so the read is repeated until there is one.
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
  operationRoute('revoke-token', {
    name: 'revokeToken',
    method: 'DELETE',
    path: '/v1/tokens/{token}',
    summary: 'Revokes a token. Its polls and streams end at once, and its leases run out.',
    request: ({ params }) => ({ nameOrId: params.token }),
  }),
  route({
    name: 'getLimits',
    method: 'GET',
    path: '/v1/limits',
    summary: "The cluster's limits.",
    answer: 'Limits',
    handle: ({ context }) => context.query({ type: 'limits' }),
  }),
  operationRoute('set-limits', {
    name: 'setLimits',
    method: 'PATCH',
    path: '/v1/limits',
    summary: 'Changes limits. Null gives one its default back.',
    access: 'vital',
    body: ({ limits }) => limits,
    request: ({ body }) => ({ limits: body }),
  }),
  operationRoute('upgrade', {
    name: 'upgrade',
    method: 'POST',
    path: '/v1/upgrade',
    summary: 'Turns on a version for good. It is refused unless every member is connected and runs that version.',
    body: (fields) => z.strictObject(fields),
    request: ({ body }) => body,
  }),
]
