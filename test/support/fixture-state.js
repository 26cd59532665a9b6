// What the stored fixtures hold. A later format may add to it, but must still pass these checks with the older files.
import { COUNTER } from './sim.js'

const ODD_NAME = 'café\t\ud800'
const CLINIC = {
  protocol: 'clinic',
  params: { rooms: 2 },
  roles: { nurse: {} },
  places: { rooms: 'rooms' },
  actions: { treat: { role: 'nurse', hold: 'rooms', onAbort: 'park' } },
}

export async function fillFixture(client, halfway) {
  await client.createSession(ODD_NAME, COUNTER, { force: true })
  await client.createSession('clinic', CLINIC)
  await client.lock('owned').acquire({ owner: 'node-1' })
  const nurse = await client.enroll('clinic', { name: 'nurse-1', role: 'nurse' })
  await (await nurse.action('treat').acquire({ label: 'parked' })).abort()
  await client.action(ODD_NAME, 'add').fire()
  await halfway()
  await nurse.action('treat').acquire({ label: 'held' })
  await client.setParams('semaphore/gpu', { permits: 3 })
  await client.admin.createToken('reader', { kind: 'read', prefixes: ['clinic'] })
  await client.admin.setLimits({ waiters: 77 })
  await client.action(ODD_NAME, 'add').fire()
}

export async function checkFixture(t, client) {
  t.equal((await client.getSession(ODD_NAME)).marking.total, 2)
  t.match(await client.getSession('clinic'), {
    marking: { rooms: 0 },
    participants: [{ name: 'nurse-1', role: 'nurse' }],
    holders: [
      { label: 'parked', parked: true },
      { label: 'held', parked: false },
    ],
  })
  t.same((await client.getSession('semaphore/gpu')).overrides, { permits: 3 })
  t.match(await client.admin.listTokens(), [{ name: 'reader', scope: { kind: 'read', prefixes: ['clinic'] } }])
  t.equal((await client.admin.limits()).waiters, 77)
  t.equal((await client.lock('owned').acquire({ owner: 'node-1' })).fence, 1)
  t.ok((await client.lock('new').fire()).fence > 5)
}
