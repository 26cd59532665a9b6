// A dose registry with two-phase commit, on LevelDB. Workers reach it over HTTP, as they would a database.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { Level } from 'level'

export async function startRegistry(folder) {
  const db = new Level(folder, { valueEncoding: 'json' })
  const write = (...changes) =>
    db.batch(
      changes.map(([key, value]) => ({ type: 'put', key, value })),
      { sync: true },
    )
  const dosesOf = async (patient) => (await db.get(`doses/${patient}`)) ?? []

  const calls = {
    doses: ({ patient }) => dosesOf(patient),
    async prepare({ transaction, patient, lot }) {
      if (await db.get(`transaction/${transaction}`)) throw new Error('the transaction has ended already')
      await write([`transaction/${transaction}`, { state: 'prepared', patient, lot }])
    },
    // A decision may come twice.
    async commit({ transaction }) {
      const { state, patient, lot } = await db.get(`transaction/${transaction}`)
      if (state === 'committed') return
      if (state !== 'prepared') throw new Error('the transaction has been rolled back')
      await write(
        [`transaction/${transaction}`, { state: 'committed' }],
        [`doses/${patient}`, [...(await dosesOf(patient)), lot]],
      )
    },
    // It may come before its prepare, which the record then refuses.
    async rollback({ transaction }) {
      const { state } = (await db.get(`transaction/${transaction}`)) ?? {}
      if (state !== 'committed') await write([`transaction/${transaction}`, { state: 'rolled back' }])
    },
  }

  let last = Promise.resolve()
  const server = createServer(async (request, response) => {
    try {
      const body = await json(request)
      // One at a time, since each call reads before it writes.
      const answer = last.then(() => calls[request.url.slice(1)](body))
      last = answer.catch(() => undefined)
      response.end(JSON.stringify((await answer) ?? null))
    } catch (error) {
      response.writeHead(409).end(error.message)
    }
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    dosesOf,
    states: async () => (await db.values({ gt: 'transaction/' }).all()).map(({ state }) => state),
    close() {
      server.close().closeAllConnections()
      return db.close()
    },
  }
}
