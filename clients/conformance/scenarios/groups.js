// Publishing, and the instances of a group.
import assert from 'node:assert/strict'
import { fails, has, TTL_MS } from './checks.js'

/** Creates a group that takes the topic of its own name, and returns a function that reads the group. */
async function groupOf(s, client, name, settings) {
  await client.createGroup({ group: name, topics: [name], ...settings })
  return async () => {
    const { slots, pending, parked, instances } = await s.api(`GET /v1/groups/${name}`)
    return { state: slots[0].state, pending, parked, instances: instances.length }
  }
}

const settled = (state, more) => ({ state, pending: 0, parked: 0, instances: 1, ...more })

export const scenarios = {
  async 'a primary that is cut off stops before its standby begins, and later joins again'(s) {
    const [one, other] = [await s.client({ ttlMs: TTL_MS }), await s.client()]
    const read = await groupOf(s, other, s.name)
    const [primary, standby] = [await one.joinGroup(s.name, 0), await other.joinGroup(s.name, 0)]
    await other.publish(s.name, { body: 1 })
    const stale = await primary.next()
    const mend = one.link.cut()
    const fresh = await standby.next()
    assert.equal(await stale.held(), false, 'two handlers have the message')
    assert.ok(fresh.fence > stale.fence)
    mend()
    await stale.return('stale')
    await fresh.return('fresh')
    await s.until(read, settled('fresh', { instances: 2 }))
    await standby.stop()
    await other.publish(s.name, { body: 2 })
    has(await primary.next(), { body: 2, state: 'fresh' })
  },

  async 'messages arrive in order and unchanged, each with the state that the last one left'(s) {
    const client = await s.client()
    const read = await groupOf(s, client, s.name)
    const body = { text: 'é🔒\n"', list: [null, true, -1.5, 2 ** 53 - 1] }
    const messages = [{ body }, { body: null }, { bytes: 'AP+A' }, { body: 'long '.repeat(40_000) }]
    for (const message of messages) await client.publish(s.name, message)
    const instance = await client.joinGroup(s.name, 0)
    for (const [state, message] of messages.entries()) {
      const delivery = await instance.next()
      has(delivery, { topic: s.name, ...message, state, attempt: 1 })
      await delivery.return(state + 1)
    }
    await s.until(read, settled(messages.length))
    await instance.stop()
    await s.until(read, settled(messages.length, { instances: 0 }))
  },

  async 'a handler that throws commits nothing, and its message is tried again and then parked'(s) {
    const client = await s.client()
    const read = await groupOf(s, client, s.name, { attempts: 2 })
    const readOut = await groupOf(s, client, `${s.name}-out`)
    const instance = await client.joinGroup(s.name, 0)
    await client.publish(s.name, { body: 1 })
    for (const attempt of [1, 2]) {
      const delivery = await instance.next()
      has(delivery, { attempt })
      await delivery.emit(`${s.name}-out`, 1)
      await delivery.throw('out of paper')
    }
    await s.until(async () => (await read()).parked, 1)
    assert.match((await s.api(`GET /v1/groups/${s.name}/parked`))[0].cause, /out of paper/)
    has(await readOut(), { pending: 0 })
  },

  async 'a commit whose reply is lost stores its state and emits once'(s) {
    const client = await s.client()
    const [read, readOut] = [await groupOf(s, client, s.name), await groupOf(s, client, `${s.name}-out`)]
    const instance = await client.joinGroup(s.name, 0)
    await client.publish(s.name, { body: 'first' })
    const delivery = await instance.next()
    await delivery.emit(`${s.name}-out`, 1)
    await s.loseReply(client, () => delivery.return(1), read, settled(1))
    await client.publish(s.name, { body: 'second' })
    has(await instance.next(), { body: 'second', state: 1, attempt: 1 })
    has(await readOut(), { pending: 1 })
  },

  async 'a publish waits for room, and fails if nobody would get it'(s) {
    const client = await s.client()
    await fails(client.publish(s.name, { body: 0 }), 'NOT_FOUND')
    await client.publish(s.name, { body: 0, optional: true })
    const read = await groupOf(s, client, s.name, { maxPending: 1 })
    await client.publish(s.name, { body: 1 })
    await fails(client.publish(s.name, { body: 2, timeoutMs: 300 }), 'TIMEOUT')
    const waiting = client.publish(s.name, { body: 3 })
    const instance = await client.joinGroup(s.name, 0)
    for (const body of [1, 3]) {
      const delivery = await instance.next()
      has(delivery, { body })
      await delivery.return(body)
    }
    await waiting
    await s.until(read, settled(3))
  },
}
