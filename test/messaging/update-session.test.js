import t from 'tap'
import { bodiesOf, collect, setUpChannel, setUpCluster } from '../support/messaging.js'

const roles = { crew: {}, guest: {} }
const withChannels = (channels, rest) => ({ protocol: 'p', roles, channels, ...rest })

t.test('channels keep their messages and set qualities, and participants see what is new', async (t) => {
  const { cluster, call, admin, enrol, view } = await setUpChannel({ receive: 'crew' }, { roles })
  const [ann, bob, eve] = [
    await enrol('ann', { role: 'crew' }),
    await enrol('bob', { role: 'crew' }),
    await enrol('eve', { role: 'guest' }),
  ]
  await call(admin.setChannel('s', 'c', { window: 7 }))
  await call(ann.send('c', 'before'))
  await t.rejects(call(admin.updateSession('s', withChannels({}))), { code: 'INVALID', message: /stored messages/ })
  await t.rejects(call(admin.updateSession('s', withChannels({ c: { receive: 'guest' } }))), {
    message: /"bob" could no longer receive/,
  })
  await t.rejects(call(admin.updateSession('s', withChannels({ c: { retain: 9 } }))), {
    message: /quality that was set/,
  })

  await call(admin.updateSession('s', withChannels({ c: {}, added: {} }, { actions: { wave: {} } })))
  await cluster.until(() => ann.actions.length > 0)
  t.same(ann.actions, ['wave'])
  t.equal((await view()).name, 'added')
  const [ofBob, ofEve, added] = [collect(bob, 'c'), collect(eve, 'c'), collect(eve, 'added')]
  await call(ann.send('c', 'after'))
  await call(ann.send('added', 'new'))
  await cluster.until(() => ofBob.messages.length + ofEve.messages.length + added.messages.length === 4)
  t.same(
    [ofBob, ofEve, added].map(({ messages }) => bodiesOf(messages)),
    [['before', 'after'], ['after'], ['new']],
  )
  t.match(await call(admin.listChannels('s')), [{ name: 'added' }, { overrides: { window: 7 } }])
})

t.test('a channel can be removed once nobody receives on it', async (t) => {
  const { cluster, call, admin, enrol } = await setUpChannel({}, { roles })
  const [ann, bob] = [await enrol('ann', { role: 'crew' }), await enrol('bob', { role: 'crew' })]
  const { messages } = collect(bob, 'c')
  await call(ann.send('c', 1))
  await cluster.until(
    () =>
      messages.length === 1 &&
      cluster.reference.messaging.channels.describe('s')[0].receivers.every((one) => one.unacknowledged === 0),
  )
  await t.rejects(call(admin.updateSession('s', withChannels({}))), { message: /"bob" is receiving on it/ })
  await call(bob.leave())
  await call(admin.updateSession('s', withChannels({})))
  await t.rejects(call(ann.send('c', 2)), { code: 'NOT_FOUND' })
})

t.test('a dry run shows the difference and the marking, and a waiter hears that its action has gone', async (t) => {
  const { cluster, call, admin } = await setUpCluster()
  const work = { hold: 'slots' }
  const first = { protocol: 'p', places: { slots: 1 }, actions: { work, old: work } }
  const second = { protocol: 'p', places: { slots: 3 }, actions: { work } }
  t.match(await call(admin.updateSession('s', first, { dryRun: true })), { outcome: 'created' })
  t.same(await call(admin.listSessions()), [])
  await call(admin.updateSession('s', first))
  const grant = await call(admin.action('s', 'work').acquire())
  const waiting = admin
    .action('s', 'old')
    .acquire()
    .catch((error) => error)
  await cluster.until(() => cluster.reference.counts.waiters === 1)
  const expected = {
    name: 's',
    outcome: 'updated',
    changes: [
      { section: 'places', name: 'slots', before: 1, after: 3 },
      { section: 'actions', name: 'old', before: work, after: null },
    ],
    marking: { slots: 2 },
    warnings: [],
  }
  t.same(await call(admin.updateSession('s', second, { dryRun: true })), expected)
  t.same((await call(admin.getSession('s'))).marking, { slots: 0 })
  t.same(await call(admin.updateSession('s', second)), expected)
  t.match(await call(waiting), { code: 'REVOKED', message: /no longer has the action "old"/ })
  t.match(await call(admin.updateSession('s', second)), { outcome: 'unchanged', changes: [] })
  t.equal(await call(grant.release()), true)
})
