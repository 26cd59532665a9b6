// A group with prefetch on real nodes, through HTTP and the command line.
import t from 'tap'
import { apiOf, leaseOn } from '../support/http.js'
import { petrelFor, startCluster } from '../support/real.js'

const cluster = await startCluster(t)
const api = apiOf(cluster.endpoints[0])

/** Creates a group with three messages and joins it. `receive` resolves to the next answer's messages, once it has any. */
async function serve(group, options) {
  await api('POST /v1/groups', { group, topics: [group], prefetch: 10, backoff: 0 })
  for (const body of ['1', '2', '3']) await api(`POST /v1/topics/${group}`, body)
  const joining = { lease: await leaseOn(api), name: 'i', initial: 0, ...options }
  const { id } = (await api(`POST /v1/groups/${group}/instances`, joining)).body
  const post = (verb, body) => api(`POST /v1/instances/current/${verb}`, body, { 'petrel-secret': id })
  let ack = 0
  async function receive() {
    const { cursor, messages } = (await post('receive', { ack, wait: '10s' })).body
    ack = cursor
    return messages.length > 0 ? messages : receive()
  }
  return { post, receive }
}

t.test('an HTTP caller that does not ask for more gets one message at a time, each with its state', async (t) => {
  const { post, receive } = await serve('plain')
  for (const [body, state] of [
    [1, 0],
    [2, 1],
    [3, 3],
  ]) {
    const messages = await receive()
    t.match(messages, { length: 1, 0: { body, state } })
    t.equal((await post('commit', { fence: messages[0].fence, state: state + body })).outcome, '200')
  }
})

t.test('a pipelined HTTP caller gets messages that follow each other, and commits them in turn', async (t) => {
  const { post, receive } = await serve('piped', { pipelined: true })
  const [first, second, third] = await receive()
  t.same(
    [first, second, third].map(({ state, follows }) => [state, follows]),
    [
      [0, undefined],
      [undefined, first.fence],
      [undefined, second.fence],
    ],
  )
  const show = petrelFor(t, cluster.endpoints)('group', 'show', 'piped')
  t.equal(await show.exited, 0)
  t.match(show.stdout, /prefetch 10\n.*CLAIMED +STATE\n0 +i +\d+ +3 +0\n.*PIPELINED/s)
  t.match((await post('commit', { fence: second.fence, state: 3 })).body.error, {
    code: 'REVOKED',
    message: /must be committed before/,
  })
  t.equal((await post('commit', { fence: first.fence, state: 1 })).outcome, '200')
  t.equal((await post('fail', { fence: second.fence, cause: 'no' })).outcome, '200')
  t.equal((await post('commit', { fence: third.fence })).body.error.code, 'REVOKED')
  const [retried] = await receive()
  t.match(retried, { body: 2, state: 1, attempt: 2 })
  await post('commit', { fence: retried.fence, state: 3 })
  t.match(await receive(), [{ body: 3, state: 3, attempt: 1 }])
})
