// Runs the code of the guides for users of other libraries, as it is printed, on the test kit.
import t from 'tap'
import { codeIn } from '../support/manual.js'
import { never, startKit, watch } from '../support/test-kit.js'

const AsyncFunction = (async () => undefined).constructor

/** Returns a page's blocks as functions of the names that an excerpt takes for granted. */
function excerptsOf(t, page, count) {
  const blocks = codeIn(`docs/${page}.md`)
  t.equal(blocks.length, count, 'each block has a test')
  return blocks.map((code) => new AsyncFunction('{ client, work, show }', code))
}

t.test('coming from Redlock', async (t) => {
  const [transfer, digest] = excerptsOf(t, 'from-redlock', 2)
  const { cluster, client } = await startKit(t)
  const held = []
  const work = async () => void held.push((await client.listSessions()).map(({ name }) => name))
  const blocker = await client.lock('account-2').acquire()
  const timedOut = watch(transfer({ client, work }))
  await cluster.advance('1s')
  const served = transfer({ client, work })
  await cluster.advance('1s')
  t.same([timedOut.error?.code, held], ['TIMEOUT', []])
  await blocker.release()
  await served
  t.same(held, [['lock/account-1', 'lock/account-2']])

  const hours = []
  for (let hour = 0; hour <= 48; hour += 6) {
    await digest({ client, work: async () => hours.push(hour) })
    await cluster.advance('6h')
  }
  t.same(hours, [0, 24, 48])
})

t.test('coming from Bottleneck', async (t) => {
  const [paced, perTenant] = excerptsOf(t, 'from-bottleneck', 2)
  const { cluster, client } = await startKit(t, { now: 0 })
  const starts = []
  const lasting = (duration) => () => starts.push(cluster.now()) && cluster.advance(duration)
  const calls = Array.from({ length: 7 }, () => paced({ client, work: lasting('5s') }))
  await cluster.advance('1m')
  await Promise.all(calls)
  t.same(starts.splice(0), [0, 200, 400, 600, 800, 5000, 5200])

  const tenantCalls = Array.from({ length: 101 }, () => perTenant({ client, work: lasting('1s') }))
  await cluster.advance('2m')
  await Promise.all(tenantCalls)
  t.same(
    starts.map((at) => at / 1000 - 60),
    [...Array.from({ length: 100 }, (_, call) => call >> 1), 60],
  )
})

t.test('coming from etcd', async (t) => {
  const [campaign, migrate] = excerptsOf(t, 'from-etcd', 2)
  const { cluster, client } = await startKit(t)
  const first = await cluster.connect()
  const [shown, fences] = [[], []]
  const show = (value) => shown.push(value)
  void campaign({ client: first, work: ({ fence }) => fences.push(fence) && never(), show: () => undefined })
  await cluster.advance(0)
  const second = campaign({ client, work: ({ fence }) => fences.push(fence), show })
  await cluster.advance('1h')
  t.same([shown, fences.length], [['10.0.0.7:8080'], 1])
  cluster.crash(first)
  await cluster.advance('10s')
  await second
  t.ok(fences[1] > fences[0])

  shown.length = 0
  await migrate({ client, show, work: () => migrate({ client, show, work: t.fail }) })
  t.same(shown, ['another process is migrating'])
  t.ok(await client.lock('migration').tryAcquire())
})
