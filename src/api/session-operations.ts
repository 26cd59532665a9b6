// The operations on sessions: creating them, enrolling in them, and asking for and ending grants. An operation that
// allows any token can only affect what its own lease already has, and the scope was checked when that was created.
import { z } from 'zod'
import { MAX_PERIOD_MS } from '../base/duration.js'
import { coversRole } from './admin.js'
import { defineOperation } from './define.js'
import { leaderValueSchema } from './elections.js'
import { quote } from './errors.js'
import { fairShareSchema, requestPrioritySchema } from './fair-shares.js'
import { LIMITS } from './limits.js'
import { counter } from './messaging.js'
import { nameSchema as name, paramChangesSchema, paramsSchema, sessionNameSchema } from './protocol.js'
import { chargeSchema, hasDelays } from './rates.js'
import { omittedParam, RECIPE_NAMES } from './recipes.js'
import { adminOnly, anyToken, mustCover, mustCoverAll } from './scope-rules.js'

/** A name can be enrolled again after it has left, so an enrolment is also identified by the number of its `enroll`. */
const enrolment = { name, enroll: counter }

const target = z.union([
  z.strictObject({ session: name, action: name, participant: z.strictObject(enrolment).optional() }),
  z.strictObject({
    recipe: z.enum(RECIPE_NAMES),
    name,
    action: name,
    params: paramsSchema.optional(),
    /** How many times the action starts at once, such as the number of permits to take from a semaphore. */
    count: z.int().min(1).max(LIMITS.initialTokens).optional(),
  }),
])

export type EnrolmentId = { name: string; enroll: number }
/** One action that a request asks for, in a user's session or in a recipe. */
export type Target = z.infer<typeof target>

export const sessionOf = (target: Target): string =>
  'recipe' in target ? `${target.recipe}/${target.name}` : target.session

export const sessionOperations = [
  // Creates a session from a definition that the query `prepare` has returned.
  defineOperation({
    type: 'create',
    request: () => ({ session: name, definition: z.string().max(LIMITS.protocolBytes) }),
    reply: ['ok'],
    scope: (scope, { session }) => mustCover(scope, session),
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    history: 'if-changed',
    laterFeatures: [
      { name: 'a protocol with "spend" or "cooldown"', since: 2, isUsed: ({ definition }) => hasDelays(definition) },
    ],
    newNames: ({ session }) => [session],
  }),
  // Creates a session, or changes its protocol while it is in use. The definition comes from the query `prepare`.
  defineOperation({
    type: 'update-session',
    request: () => ({ session: name, definition: z.string().max(LIMITS.protocolBytes), force: z.boolean().optional() }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 2,
    startsCleanup: true,
    newNames: ({ session }) => [session],
  }),
  // Adds a participant to a session.
  defineOperation({
    type: 'enroll',
    request: () => ({ session: name, name, role: name.optional() }),
    reply: ['ok'],
    scope: (scope, { session, role }) => {
      const coversIt = scope.kind === 'client' && (role === undefined || coversRole(scope, role))
      return mustCover(scope, session) ?? (coversIt ? undefined : `does not cover the role ${quote(role ?? '')}`)
    },
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
    newNames: ({ name }) => [name],
  }),
  // Undoes an `enroll` whose caller was told that it had failed.
  defineOperation({
    type: 'retract',
    request: () => ({ session: name, ...enrolment }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
    startsCleanup: true,
  }),
  // Removes a participant. With `dryRun`, the operation only checks that the participant may leave.
  defineOperation({
    type: 'leave',
    request: () => ({ session: name, ...enrolment, dryRun: z.boolean().optional() }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
    startsCleanup: true,
  }),
  // Asks for all of its targets at once. Later operations refer to the request by its sequence number.
  defineOperation({
    type: 'request',
    request: () => ({
      targets: z.array(target).max(LIMITS.targets),
      mode: z.enum(['wait', 'try']),
      fire: z.boolean().optional(),
      label: name.optional(),
      /** A grant with an owner outlives its lease, and goes to the next request that names the same owner. */
      owner: name.optional(),
      /** The fence of a parked grant to take over. A request without targets takes over the whole grant. */
      adopt: counter.optional(),
      fair: fairShareSchema.optional(),
      priority: requestPrioritySchema.optional(),
      /** An earlier waiter for the same things that has this key fails with SUPERSEDED. */
      supersede: name.optional(),
      /** The JSON text that an election reports while this request leads it. */
      value: leaderValueSchema.optional(),
    }),
    reply: ['granted', 'queued', 'blocked'],
    scope: (scope, { targets, adopt }) =>
      adopt === undefined
        ? mustCoverAll(scope, targets.map(sessionOf))
        : "is not an admin's, and adopting takes over another client's grant",
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
    laterFeatures: [
      {
        name: 'a rate',
        since: 2,
        isUsed: ({ targets }) => targets.some((one) => 'recipe' in one && one.recipe === 'rate'),
      },
      { name: 'the option "fair"', since: 2, isUsed: ({ fair }) => fair !== undefined },
      { name: 'the option "priority"', since: 2, isUsed: ({ priority }) => priority !== undefined },
      { name: 'the option "supersede"', since: 2, isUsed: ({ supersede }) => supersede !== undefined },
      { name: 'the option "value"', since: 2, isUsed: ({ value }) => value !== undefined },
      {
        name: 'taking the params of a recipe from a quota',
        since: 2,
        isUsed: ({ targets }) => targets.some((one) => 'recipe' in one && omittedParam(one.recipe, one.params)),
      },
    ],
    newNames: ({ label, owner, fair, supersede, targets }) => [
      label,
      owner,
      fair?.key,
      supersede,
      ...targets.map((one) => ('recipe' in one ? one.name : undefined)),
    ],
  }),
  // `fire` and `lock` are short forms of `request`, to which the machine expands them first. See shorthand.ts.
  defineOperation({
    type: 'fire',
    request: () => ({ session: name, action: name }),
    reply: ['granted', 'queued', 'blocked'],
    scope: (scope, { session }) => mustCover(scope, session),
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
  }),
  defineOperation({
    type: 'lock',
    request: () => ({ name }),
    reply: ['granted', 'queued', 'blocked'],
    scope: (scope, { name }) => mustCover(scope, `lock/${name}`),
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
  }),
  // Ends a grant, or confirms its recall. The reply is `blocked` if the request had already ended.
  defineOperation({
    type: 'end',
    request: () => ({
      request: counter,
      as: z.enum(['finish', 'abort']),
      /** The true costs of the grant's rates. A charge for a rate that the grant does not name has no effect. */
      charges: z.array(chargeSchema).max(LIMITS.targets).optional(),
    }),
    reply: ['ok', 'blocked'],
    scope: anyToken,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
    laterFeatures: [{ name: 'a charge', since: 2, isUsed: ({ charges }) => charges !== undefined }],
  }),
  // Grants nothing from a rate for the next `ms` milliseconds. A pause that already lasts longer stays as it is.
  defineOperation({
    type: 'pause-rate',
    request: () => ({ name, ms: z.int().min(1).max(MAX_PERIOD_MS) }),
    reply: ['ok'],
    scope: (scope, { name }) => mustCover(scope, `rate/${name}`),
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 2,
    newNames: ({ name }) => [name],
  }),
  // Ends a rate's pause, if it has one. What the rate has spent stays spent.
  defineOperation({
    type: 'resume-rate',
    request: () => ({ name }),
    reply: ['ok'],
    scope: (scope, { name }) => mustCover(scope, `rate/${name}`),
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 2,
  }),
  // Withdraws a request. The reply is `granted` if its action had already finished, `ok` if the request was gone, and
  // otherwise `blocked` with the reason why it had not been granted.
  defineOperation({
    type: 'cancel',
    request: () => ({ request: counter, timedOut: z.literal(true).optional() }),
    reply: ['ok', 'granted', 'blocked'],
    scope: anyToken,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
    laterFeatures: [{ name: 'the reason for a withdrawal', since: 2, isUsed: ({ timedOut }) => timedOut === true }],
  }),
  // Replaces an unused grant that reached its client too late for its rates (see grant-age.ts). The grant is rolled back,
  // and is made again under a new fence if it can start at once. Otherwise the request waits again, unless it only tries.
  defineOperation({
    type: 'refresh',
    request: () => ({ request: counter, mode: z.enum(['wait', 'try']) }),
    reply: ['granted', 'queued', 'blocked'],
    scope: anyToken,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 2,
  }),
  // Revokes a grant, or ends a parked one.
  defineOperation({
    type: 'resolve',
    request: () => ({ session: sessionNameSchema, fence: counter, as: z.enum(['finish', 'rollback']) }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
  // Changes a session's params. `force` is for the node that checks the change, and the machine ignores it.
  defineOperation({
    type: 'set',
    request: () => ({ session: sessionNameSchema, params: paramChangesSchema, force: z.boolean().optional() }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
    laterFeatures: [{ name: 'forcing a change of params', since: 2, isUsed: ({ force }) => force !== undefined }],
  }),
  // Deletes a session, with its participants, waits and grants.
  defineOperation({
    type: 'close-session',
    request: () => ({ session: sessionNameSchema }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
    startsCleanup: true,
  }),
] as const
