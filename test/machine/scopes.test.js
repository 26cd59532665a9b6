import t from 'tap'
import { operationSchema } from '#src/api/commands.js'
import { querySchema } from '#src/api/frames.js'
import { rulesOfQuery } from '#src/api/queries.js'
import { expand } from '#src/api/shorthand.js'
import { checkScope } from '#src/machine/core/permission.js'
import { OPERATIONS, QUERIES } from '../support/client-messages.js'

/** The shared example of `create-group` has `update`, which needs an admin, so each example is also tried without it. */
const EXAMPLES = OPERATIONS.flatMap((operation) => [operation, { ...operation, update: undefined }])

const typesOf = (schema) => schema.options.map(({ shape }) => shape.type.value)

/** The types of which every example is refused. */
const refusedAmong = (schema, examples, allows) =>
  typesOf(schema).filter((type) => !examples.some((example) => example.type === type && allows(example)))

function allowsOperation(scope, operation) {
  try {
    checkScope({ name: 'app', scope }, ['fire', 'lock'].includes(operation.type) ? expand(operation) : operation)
    return true
  } catch (error) {
    if (error.code !== 'FORBIDDEN') throw error
    return false
  }
}

const refusedOperations = (scope) => refusedAmong(operationSchema, EXAMPLES, (one) => allowsOperation(scope, one))
const refusedQueries = (scope) =>
  refusedAmong(querySchema, QUERIES, (query) => rulesOfQuery(query).scope(scope, query) === undefined)

t.test('only an admin may administer the cluster, its sessions and its groups', async (t) => {
  t.same(refusedOperations({ kind: 'admin' }), [])
  t.same(refusedOperations({ kind: 'client' }), [
    ...['update-session', 'resolve', 'set', 'close-session', 'set-quota', 'unset-quota'],
    ...['create-token', 'revoke-token', 'set-limits', 'upgrade'],
    ...['set-channel', 'delete-group', 'unpark', 'reassign', 'refuse'],
  ])
  t.same(refusedQueries({ kind: 'client' }), ['tokens', 'session-update', 'change-members', 'secret'])
  t.same(refusedQueries({ kind: 'read' }), [
    'tokens',
    'prepare',
    'prepare-protocol',
    'session-update',
    'next-tick',
    'change-members',
    'secret',
  ])
})

t.test('a token cannot name a session, group or topic outside its prefixes', async (t) => {
  const [limited, unlimited] = [{ kind: 'client', prefixes: ['elsewhere'] }, { kind: 'client' }]
  const onlyLimited = (refused) => refused(limited).filter((type) => !refused(unlimited).includes(type))
  const groups = ['create-group', 'publish', 'join', 'commit']
  t.same(onlyLimited(refusedOperations), [
    'create',
    'enroll',
    'request',
    'fire',
    'lock',
    'pause-rate',
    'resume-rate',
    'cancel-waiter',
    ...groups,
  ])
  t.same(onlyLimited(refusedQueries), ['session', 'channels', 'group', 'parked', 'parked-body', 'history', 'leader'])
})
