import t from 'tap'
import { bodiesOf, collect, setUpChannel } from '../support/messaging.js'

const LARGE_ID = '{"id":3889108265204450030}'

/** Sends a body that only a client in another language could write, and then the body 2. The receiver `a` gets the first. */
async function setUp(deliver) {
  const parts = await setUpChannel({ deliver })
  const { cluster, call, enrol } = parts
  const [sender, a] = [await enrol('sender'), await enrol('a')]
  const nextError = () =>
    call(
      a
        .receive('c')
        .next()
        .catch((error) => error),
    )
  const { stringify } = JSON
  JSON.stringify = (value, ...rest) => (value === 'foreign' ? LARGE_ID : stringify(value, ...rest))
  try {
    await call(sender.send('c', 'foreign'))
  } finally {
    JSON.stringify = stringify
  }
  await call(sender.send('c', 2))
  const error = await nextError()
  await cluster.run(200)
  return { ...parts, a, error, nextError }
}

for (const deliver of ['one', 'all']) {
  t.test(`deliver: ${deliver}: an unreadable message is kept until the program skips it`, async (t) => {
    const { cluster, a, error, nextError, stored } = await setUp(deliver)
    t.match(error, { code: 'INVALID', json: LARGE_ID, message: /skip\(\)/ })
    t.equal(await nextError(), error)
    a.receive('c').ack()
    await cluster.run(200)
    t.equal(stored().size, 2)
    error.skip()
    const { messages } = collect(a, 'c')
    await cluster.run(200)
    error.skip()
    t.same([bodiesOf(messages), stored().size], [[2], 0])
  })
}

t.test('other receivers go on meanwhile, and get the unreadable message when its receiver leaves', async (t) => {
  const { cluster, call, enrol, a } = await setUp('one')
  const { messages, loop } = collect(await enrol('b'), 'c')
  await cluster.run(200)
  t.same(bodiesOf(messages), [2])
  await call(a.leave())
  await cluster.run(200)
  t.match(loop.error, { json: LARGE_ID })
})
