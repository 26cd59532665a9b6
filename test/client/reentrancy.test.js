import t from 'tap'
import { twoClients } from '../support/clients.js'
import { watch } from '../support/sim.js'

const reentrant = (client, name = 'l') => client.lock(name, { reentrant: true })
const fenceOf = ({ fence }) => fence

function gate() {
  let open
  return { opened: new Promise((resolve) => (open = resolve)), open }
}

t.test('a nested run passes with the same fence and signal, and cannot end the grant', async (t) => {
  const { one, two, call } = await twoClients()
  await call(
    reentrant(one).run(async (outer) => {
      await reentrant(one).run(async (inner) => {
        t.equal(inner.fence, outer.fence)
        t.equal(inner.signal, outer.signal)
        await inner.release()
        await t.rejects(outer.release(), { code: 'INVALID' })
      })
      for (const other of [reentrant(two), one.lock('l')])
        await t.rejects(other.run(fenceOf, { timeout: 50 }), { code: 'TIMEOUT' })
    }),
  )
})

t.test('another chain waits, and so does a callback that outlives its run', async (t) => {
  const { cluster, one, call } = await twoClients()
  const [late, held] = [gate(), gate()]
  let callback
  await call(reentrant(one).run(() => void (callback = watch(late.opened.then(() => reentrant(one).run(fenceOf))))))
  const holder = reentrant(one).run(() => held.opened)
  const rival = watch(reentrant(one).run(fenceOf))
  await cluster.run(100)
  late.open()
  await cluster.run(100)
  t.same([rival.state, callback.state], ['pending', 'pending'])
  held.open()
  await call(holder)
  await cluster.run(100)
  t.same([rival.value, callback.value], [3, 4])
})

const ENDINGS = {
  returns: () => undefined,
  throws: () => Promise.reject(new Error('failed')),
  releases: (grant) => grant.release(),
}

for (const [name, end] of Object.entries(ENDINGS)) {
  t.test(`the lock stays held under a nested run when the outer function ${name}`, async (t) => {
    const { cluster, one, two } = await twoClients()
    const [done, late] = [gate(), gate()]
    let nested, callback
    const outer = watch(
      reentrant(one).run((grant) => {
        nested = watch(reentrant(one).run(() => done.opened.then(() => reentrant(one).run(fenceOf))))
        callback = watch(late.opened.then(() => reentrant(one).run(fenceOf)))
        return end(grant)
      }),
    )
    await cluster.run(100)
    const rival = watch(two.lock('l').run(fenceOf))
    await cluster.run(100)
    late.open()
    await cluster.run(100)
    t.same([outer.state, rival.state, callback.state], ['pending', 'pending', 'pending'])
    done.open()
    await cluster.run(100)
    t.same([nested.value, rival.value, callback.value], [1, 2, 3])
    t.equal(outer.state, name === 'throws' ? 'rejected' : 'resolved')
  })
}

t.test('all passes if one enclosing run holds everything, and is refused if that run holds only a part', async (t) => {
  const { one, call } = await twoClients()
  const [a, b, c] = ['a', 'b', 'c'].map((name) => reentrant(one, name))
  await call(
    one.all([a, b, one.semaphore('n', { permits: 1 })]).run(async () => {
      t.same([await a.run(fenceOf), await c.run(() => one.all([b, a]).run(fenceOf))], [1, 1])
      await t.rejects(one.all([a, c]).run(fenceOf), { code: 'INVALID', message: /"a", but not everything else/ })
    }),
  )
})

t.test('a nested run does not start under a grant that has been lost', async (t) => {
  const { one, two, call } = await twoClients()
  const outer = reentrant(one).run(async ({ fence, signal }) => {
    const lost = new Promise((resolve) => signal.addEventListener('abort', resolve))
    await Promise.all([lost, two.releaseGrant('lock/l', { fence, as: 'rollback' })])
    await t.rejects(reentrant(one).run(t.fail), { code: 'REVOKED' })
  })
  await t.rejects(call(outer), { code: 'REVOKED' })
})

t.test('a platform that cannot follow call chains says so', async (t) => {
  const { cluster } = await twoClients()
  const client = await cluster.connect({}, Object.assign(cluster.newHost(), { callChains: undefined }))
  await t.rejects(reentrant(client).run(fenceOf), { code: 'INVALID', message: /browser/ })
})
