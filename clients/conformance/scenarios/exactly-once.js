// A call takes effect once, whatever happens to it or to its reply.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { fails, heldBy, UNUSED } from './checks.js'

export const scenarios = {
  async 'the reply to a fire is lost'(s) {
    const [client, { add, count }] = [await s.client(), await s.counter()]
    await s.loseReply(client, () => client.fire(add), count, 1)
    assert.equal(await count(), 1)
  },

  async 'the replies to an acquire and to its release are lost'(s) {
    const [client, { add, count }] = [await s.client(), await s.counter()]
    const holders = async () => (await s.usage(s.name)).fences.length
    const grant = await s.loseReply(client, () => client.acquire(add), holders, 1)
    assert.deepEqual(await s.usage(s.name), heldBy(grant))
    assert.equal(await s.loseReply(client, () => grant.release(), count, 1), true)
    assert.deepEqual([await s.usage(s.name), await count()], [UNUSED, 1])
  },

  async 'the reply to a publish is lost'(s) {
    const client = await s.client()
    await s.api('POST /v1/groups', { group: s.name, topics: [s.name] })
    const pending = async () => (await s.api(`GET /v1/groups/${s.name}`)).pending
    await s.loseReply(client, () => client.publish(s.name, { body: 1 }), pending, 1)
    assert.equal(await pending(), 1)
  },

  async 'the replies to a start and to a signal are lost, and neither has an id'(s) {
    const client = await s.client()
    const tasks = { first: { waitFor: 'never' }, second: { after: 'first', waitFor: 'news' } }
    await s.api('POST /v1/workflows', { workflow: s.name, tasks })
    const runs = async () => (await s.api(`GET /v1/runs?workflow=${s.name}`)).length
    const { run } = await s.loseReply(client, () => client.startRun(s.name), runs, 1)
    const signals = async () => (await s.api(`GET /v1/runs/${run}`)).signals?.news
    await s.loseReply(client, () => client.signalRun(run, 'news', 1), signals, 1)
    assert.deepEqual([await runs(), await signals()], [1, 1])
  },

  async 'a call arrives after its repeat'(s) {
    const [client, { add, count }] = [await s.client(), await s.counter()]
    const thaw = client.link.freeze({ only: 'requests', openNow: true })
    await client.fire(add)
    await client.fire(add)
    thaw()
    await sleep(500)
    assert.equal(await count(), 2)
  },

  async 'a call that may have been applied is not reported as unapplied'(s) {
    const [client, { add, count }] = [await s.client({ retryForMs: 3000 }), await s.counter()]
    const thaw = client.link.freeze({ only: 'replies' })
    const call = client.fire(add)
    await s.until(count, 1)
    const mend = client.link.cut()
    await fails(call, 'OUTCOME_UNKNOWN')
    thaw()
    mend()
    await client.fire(add)
    assert.equal(await count(), 2)
  },
}
