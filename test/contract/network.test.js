import { isDeepStrictEqual } from 'node:util'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { Prng } from '#chaos/random.js'
import { SimProcess, EventLoop } from '#chaos/sim/event-loop.js'
import { SimNetwork } from '#chaos/sim/network.js'
import { join, reportFor, twoMembers } from '../support/peers.js'

const note = (text) => ({ type: 'forward', commands: [text] })

const NETWORKS = {
  libp2p: async (t) => ({ start: await twoMembers(t), until: eventually }),

  'the simulated network'(t) {
    const eventLoop = new EventLoop()
    const prng = new Prng(1)
    const network = new SimNetwork(prng, () => eventLoop.now, prng.next)
    function start(id) {
      const process = new SimProcess(eventLoop)
      function stop() {
        process.alive = false
        network.detach(id)
      }
      return { ...join(network.attach(id, process), [{ id: 1 }, { id: 2 }]), stop }
    }
    return { start, until: async (condition) => t.ok(await eventLoop.runUntil(condition, 1000), String(condition)) }
  },
}

for (const [name, create] of Object.entries(NETWORKS)) {
  async function linked(t) {
    const { start, until } = await create(t)
    const one = await start(1)
    one.network.send(2, [note('before there is a link')])
    const two = await start(2)
    await until(() => one.events.length > 0 && two.events.length > 0)
    return { start, until, one, two }
  }

  t.test(`${name} delivers copies, in order, both ways, and nothing from before the link`, async (t) => {
    const { until, one, two } = await linked(t)
    const messages = ['\ud800 é', 'x'.repeat(3_000_000), ...Array.from({ length: 50 }, (_, at) => `${at}`)].map(note)
    for (const message of messages) one.network.send(2, [message])
    const reply = { type: 'ack', term: 1, index: 2, round: 3, unattended: undefined }
    two.network.send(1, [reply, note('same batch')])
    reply.index = 99
    t.same(one.received, [], 'never within the call')
    await until(() => two.received.length >= messages.length && one.received.length === 2)
    t.ok(two.received.every(([from, message], at) => from === 1 && isDeepStrictEqual(message, messages[at])))
    t.strictSame(one.received, [
      [2, { type: 'ack', term: 1, index: 2, round: 3 }],
      [2, note('same batch')],
    ])
  })

  t.test(`${name} gives each end of a new link the other's report on it`, async (t) => {
    const { one, two } = await linked(t)
    t.strictSame([one.reports, two.reports], [[reportFor(1)], [reportFor(2)]])
  })

  for (const stopped of [1, 2]) {
    t.test(`${name} reports the stop and the return of member ${stopped}, and keeps nothing for it`, async (t) => {
      const { start, until, one, two } = await linked(t)
      const [leaving, staying] = stopped === 1 ? [one, two] : [two, one]
      await leaving.stop()
      await until(() => staying.events.length === 2)
      staying.network.send(stopped, [note('while it is away')])
      const back = await start(stopped)
      await until(() => staying.events.length === 3)
      staying.network.send(stopped, [note('after')])
      await until(() => back.received.length > 0)
      t.same(staying.events, [`opened ${stopped}`, `closed ${stopped}`, `opened ${stopped}`])
      t.same([back.events, back.received], [[`opened ${3 - stopped}`], [[3 - stopped, note('after')]]])
    })
  }

  t.test(`${name} closes the link to a member that is removed, and opens it when the member is back`, async (t) => {
    const { until, one, two } = await linked(t)
    two.network.setMembers(two.members.slice(1), 2)
    await until(() => one.events.length === 2 && two.events.length === 2)
    one.network.send(2, [note('from a stranger')])
    two.network.setMembers(two.members, 2)
    await until(() => one.events.length === 3)
    one.network.send(2, [note('from a member')])
    await until(() => two.received.length > 0)
    t.same([two.events, two.received], [['opened 1', 'closed 1', 'opened 1'], [[1, note('from a member')]]])
  })
}
