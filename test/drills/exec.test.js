import { readFileSync } from 'node:fs'
import t from 'tap'
import { PETREL } from '#chaos/process/child.js'
import { JOBS } from '../support/jobs.js'
import { clientOf, petrelFor, spawnFor, startCluster } from '../support/real.js'
import { untilWaiting } from '../support/waits.js'

const cluster = await startCluster(t, { size: 1 })
const petrel = petrelFor(t, cluster.endpoints)
const client = await clientOf(t, cluster.endpoints, { ttl: '60s' })
const exec = (flags, ...command) => petrel('exec', ...flags.split(' '), '--', ...command)
const jobs = async (name) => (await client.createSession(name, JOBS)).name
t.jobs = 7

/** Synchronous, so that it tells how things stand at the moment of a grant. */
function isDead(pid) {
  try {
    return /\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'))
  } catch {
    return true
  }
}

/** The command exits 0 on SIGTERM, and its child's child ignores it. */
async function stubborn(flags) {
  const grandchild = `sh -c 'trap "" TERM; echo $PETREL_FENCE $$; exec sleep 100' & wait`
  const running = exec(flags, 'sh', '-c', `trap 'echo tidied; exit 0' TERM; (${grandchild}) & wait`)
  const [, fence, pid] = await running.prints(/(\d+) (\d+)\n/)
  return { running, fence: Number(fence), pid }
}

t.test('a grandchild that ignores SIGTERM is dead before the next grant, when the lease is lost', async (t) => {
  const { running, fence, pid } = await stubborn(`--action ${await jobs('frozen')}:risky --lock frozen --ttl 8s`)
  running.process.kill('SIGSTOP')
  const next = client.lock('frozen').run(() => isDead(pid))
  t.ok(await next.finally(() => running.process.kill('SIGCONT')))
  t.match(await running.result(), { status: 125, stderr: RegExp(`LEASE_LOST.*\n.*grant ${fence} .* is parked`) })
})

for (const [cause, action, revoke] of [
  ['maxHold', 'brief', () => undefined],
  ['preempted', 'work', (session) => client.action(session, 'urgent').fire()],
  ['operator', 'work', (session, fence) => client.releaseGrant(session, { fence, as: 'rollback' })],
  ['closed', 'risky', (session) => client.closeSession(session)],
]) {
  t.test(`a grandchild that ignores SIGTERM is dead before the next grant, on revocation: ${cause}`, async (t) => {
    const { running, fence, pid } = await stubborn(`--action ${await jobs(cause)}:${action} --lock ${cause} --ttl 1h`)
    const [dead] = await Promise.all([client.lock(cause).run(() => isDead(pid)), revoke(cause, fence)])
    t.ok(dead)
    t.match(await running.result(), { status: 125, stdout: /tidied/, stderr: /^petrel: REVOKED: .*\n$/ })
  })
}

t.test('a revoked command that ignores SIGTERM itself is killed, and what it parks is reported', async (t) => {
  await client.createSession('deaf', { ...JOBS, actions: { slow: { ...JOBS.actions.brief, onAbort: 'park' } } })
  const running = exec('--action deaf:slow --ttl 1h', 'sh', '-c', 'trap "" TERM; exec sleep 100')
  t.match(await running.result(), { status: 125, stderr: /maxHold.*\n.*"slow" in "deaf"\) is parked\./ })
})

t.test('Ctrl-C ends a wait and leaves nothing behind, and a close ends one with 125', async (t) => {
  await client.createSession('crew', { ...JOBS, roles: { hand: {} } })
  await client.lock('busy').acquire()
  const waiting = () => exec('--lock busy --action crew:work --role hand --label night --ttl 1h', 'echo', 'ran')
  const [interrupted, dropped] = [waiting(), waiting()]
  await untilWaiting(client, 'crew', 2)
  t.match((await client.getSession('crew')).participants, [{ name: /^night@.+:\d+-/, role: 'hand' }, { role: 'hand' }])
  interrupted.process.kill('SIGINT')
  t.same(await interrupted.result(), { status: 130, stdout: '', stderr: '' })
  t.match(await client.getSession('crew'), { waiters: { length: 1 }, participants: { length: 1 } })
  t.match(await exec('--action crew:work', 'true').result(), { status: 1, stderr: /give a --role, such as "hand"/ })
  await client.closeSession('crew')
  t.match(await dropped.result(), { status: 125, stdout: /^$/, stderr: /REVOKED.*closed/ })
})

t.test('all that the flags name is one request under one fence, and names may hold colons', async (t) => {
  await client.createSession('eu:prod', { ...JOBS, actions: { 'db:work': JOBS.actions.work } })
  const last = await client.lock('t:2').acquire()
  const flags = '--lock t:1 --lock t:2 --semaphore gpu:a:8 --count 3 --action eu:prod:db:work'
  const running = exec(flags, 'sh', '-c', 'echo $PETREL_FENCE; exec sleep 100')
  await untilWaiting(client, 'lock/t:2', 1)
  t.same((await client.getSession('lock/t:1')).holders, [])
  await last.release()
  const fence = Number((await running.prints(/(\d+)\n/))[1])
  t.match(await client.getSession('semaphore/gpu:a'), { marking: { free: 5 }, holders: [{ fence, count: 3 }] })
  t.match((await client.getSession('eu:prod')).holders, [{ fence, action: 'db:work' }])
  t.equal(await running.stop(), 143)
  t.match(await exec('--action eu:prod:db:wrk', 'true').result(), { status: 1, stderr: /"db:work"/ })
})

t.test('a rate is spent, and a quota gives the numbers that the flags leave out', async (t) => {
  t.match(await exec('--rate monthly:5/30d --cost 4', 'true').result(), { status: 0 })
  t.match(await exec('--rate monthly:5/30d --cost 2 --timeout 200ms', 'true').result(), { status: 124 })
  t.match(await exec('--semaphore team:a:', 'true').result(), { status: 1, stderr: /quota/ })
  await client.setQuota('semaphore/team:*', { permits: 1 })
  t.match(await exec('--semaphore team:a:', 'true').result(), { status: 0 })
})

t.test('the key, priority and owner reach the request, and a superseded command never runs', async (t) => {
  const held = await client.lock('queued').acquire()
  const older = exec('--lock queued --supersede main', 'echo', 'older')
  await untilWaiting(client, 'lock/queued', 1)
  const newer = exec('--lock queued --supersede main --fair ann --weight 4 --priority -2 --owner ci', 'echo', 'newer')
  t.match(await older.result(), { status: 123, stdout: /^$/, stderr: /SUPERSEDED/ })
  t.match((await client.getSession('lock/queued')).waiters, [
    { fair: { key: 'ann', weight: 4 }, priority: -2, owner: 'ci' },
  ])
  await held.release()
  t.match(await newer.result(), { status: 0, stdout: 'newer\n' })
})

t.test('a failure parks, says how to go on, and is adopted', async (t) => {
  await Promise.all([jobs('left'), jobs('right')])
  const parkedBy = ({ stderr }) => /petrel exec --adopt (\d+) -- COMMAND\n/.exec(stderr)[1]
  const failed = await exec('--action left:risky --action right:risky --lock parks', 'sh', '-c', 'exit 9').result()
  t.match(failed, { status: 9, stderr: `petrel session release right --fence ${parkedBy(failed)} --as rollback\n` })
  const unstarted = await exec(`--adopt ${parkedBy(failed)}`, 'no-such-command').result()
  t.equal(unstarted.status, 127)
  const fence = Number(parkedBy(unstarted))
  t.same(await exec(`--adopt ${fence} --action left:risky`, 'true').result(), { status: 0, stdout: '', stderr: '' })
  t.same((await client.getSession('left')).marking, { free: 1, done: 1 })
  t.match((await client.getSession('right')).holders, [{ fence, parked: true }])
})

t.test('a command that never starts neither parks nor finishes anything', async (t) => {
  await Promise.all([jobs('parks'), jobs('finishes')])
  const result = await exec('--action parks:risky --action finishes:eager', 'no-such-command').result()
  t.match(result, { status: 127, stderr: /^petrel: cannot run .*\n$/ })
  for (const name of ['parks', 'finishes']) {
    t.same((await client.getSession(name)).marking, { free: 1, done: 0 })
  }
})

t.test("--read and --write are the two sides of the library's readers-writer lock", async (t) => {
  await client.rwLock('shared').read.acquire()
  const statusWith = async (flags) => (await exec(flags, 'true').result()).status
  t.same([await statusWith('--read shared'), await statusWith('--write shared --timeout 3s')], [0, 124])
})

t.test("V8 accepts the build's bytecode, and exec also runs under flags with which it does not", async (t) => {
  const check = `
    const { BYTECODE_FILE, compile } = require('./dist/bundles/exec/loader.js')
    const read = (name) => fs.readFileSync('dist/bundles/exec/' + name)
    console.log(compile(String(read('run.js')), 'run.js', read(BYTECODE_FILE)).cachedDataRejected)`
  const [node, main] = PETREL
  const printedBy = async (...args) => (await spawnFor(t, [node, ...args]).result()).stdout
  t.equal(await printedBy('--eval', check), 'false\n')
  t.equal(await printedBy('--no-opt', '--eval', check), 'true\n')
  const flags = ['--endpoints', cluster.endpoints.join(), '--lock', 'flags']
  t.equal(await printedBy('--no-opt', main, 'exec', ...flags, '--', 'echo', 'ran'), 'ran\n')
})
