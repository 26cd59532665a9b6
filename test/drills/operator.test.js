import t from 'tap'
import { JOBS } from '../support/jobs.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'
import { untilWaiting } from '../support/waits.js'

const cluster = await startCluster(t)
const petrel = petrelFor(t, cluster.endpoints)
const connect = () => clientOf(t, cluster.endpoints, { ttl: '1h' })
const client = await connect()
const run = (words) => petrel(...words.split(' ')).result()
const printed = async (words) => (await run(words)).stdout
const json = async (words) => JSON.parse(await printed(`${words} --json`))
const ignoreRejection = (wait) => void wait.catch(() => undefined)

t.test('side by side', async (t) => {
  t.jobs = 4

  t.test('why follows a label into a cycle across sessions', async (t) => {
    const [ann, bob] = await Promise.all([connect(), connect()])
    await Promise.all([ann.lock('a').acquire({ label: 'ann' }), bob.lock('b').acquire({ label: 'bob\x1b[2J' })])
    ignoreRejection(ann.lock('b').acquire())
    ignoreRejection(bob.lock('a').acquire())
    ignoreRejection(client.lock('a').acquire({ label: 'report' }))
    await Promise.all([untilWaiting(client, 'lock/a', 2), untilWaiting(client, 'lock/b', 1)])
    const text = await printed('why report')
    t.match(text, /^1 waiter, 1 wait cycle\n[^]*a deadlock, unless[^]*\n"report" .*\n {2}"ann" .* itself waiting/)
    t.match(text, '"bob\\u001b[2J"')
    t.match(await json('why report'), { waiters: { length: 3 }, cycles: [{ size: 2, doubts: { length: 0 } }] })
    t.match(await run('why nobody'), { status: 0, stdout: /^no waiter has the label "nobody"/ })
  })

  t.test("set changes a recipe's limit, evicts nobody, and is reset", async (t) => {
    const gpu = client.semaphore('gpu', { permits: 4 })
    await gpu.acquire({ count: 3, owner: 'node-1' })
    t.match(await printed('session set semaphore/gpu permits=1'), /permits +1 +set by an operator\nplace free is at -2/)
    t.match(
      await printed('session show semaphore/gpu'),
      /ACTION +OWNER +CLIENT +LEASE +FENCE +HELD FOR\n +acquire ×3 +node-1 /,
    )
    t.match(await printed('session list'), /semaphore\/gpu .* permits=1/)
    const reset = { session: 'semaphore/gpu', params: { permits: 4 }, overrides: {}, marking: { free: 1 } }
    t.same(await json('session set semaphore/gpu --reset permits'), reset)
    t.match(await run('session set semaphore/gpu permit=2'), { status: 1, stderr: /INVALID.*"permits"/ })
  })

  t.test('release and close say what has yet to happen', async (t) => {
    await client.createSession('ops', JOBS, { params: { slots: 2 } })
    await (await client.action('ops', 'risky').acquire()).abort()
    const grant = await client.action('ops', 'work').acquire({ label: 'slow' })
    t.match(await printed(`session release ops --fence ${grant.fence} --as finish`), /have not moved yet/)
    const ended = t.rejects(client.action('ops', 'work').acquire(), { code: 'REVOKED' })
    await untilWaiting(client, 'ops', 1)
    t.match(
      await printed('session close ops'),
      /not gone yet.*\nended 1 wait .*\nrevoked:\n.*\n.*slow.*\n.*waits for its holder.*\nrolled back:/,
    )
    await ended
    t.match(await printed('session show ops'), /closing[^]*slow .* revoked/)
    await grant.release()
    t.match(await run('session watch ops'), { status: 1, stderr: /NOT_FOUND/ })
  })

  t.test('watch ends quietly on Ctrl-C and on a closed pipe', async (t) => {
    const grant = await client.lock('seen').acquire({ label: 'a\nb' })
    const [interrupted, piped] = [1, 2].map(() => petrel('session', 'watch', 'lock/seen'))
    for (const watch of [interrupted, piped])
      await watch.prints(/Z started "lock" labelled "a\\nb" from client ".+:\d+", fence \d+, granted at \S+\n/)
    piped.process.stdout.destroy()
    await grant.release()
    // A client that has just started may be moving to the leader, and then learns only that the grant has ended.
    await interrupted.prints(/finished "lock" .*, outcome (finish|unknown)\n/)
    interrupted.process.kill('SIGINT')
    for (const watch of [interrupted, piped]) t.match(await watch.result(), { status: 0, stderr: /^$/ })
  })
})

t.test('watch carries on through failover, and ends on a close, even one that it missed', async (t) => {
  await Promise.all(['heard', 'missed'].map((name) => client.createSession(name, JOBS)))
  const [heard, missed] = ['heard', 'missed'].map((name) => petrel('session', 'watch', name, '--json'))
  await Promise.all([heard, missed].map((watch) => watch.prints(/"enabled"/)))
  const leader = await cluster.settled()
  missed.process.kill('SIGSTOP')
  try {
    await cluster.kill(leader)
    await client.closeSession('missed')
  } finally {
    missed.process.kill('SIGCONT')
  }
  const grant = await client.action('heard', 'work').acquire()
  await heard.prints(/"started"/)
  await grant.release()
  t.match(await json('session close heard'), { gone: true, revoked: { length: 0 } })
  const typesOf = ({ stdout }) =>
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).type)
      .filter((type) => !type.endsWith('abled'))
  t.same([await heard.exited, typesOf(heard)], [0, ['started', 'finished', 'closed']])
  t.same([await missed.exited, typesOf(missed)], [0, ['closed']])
})
