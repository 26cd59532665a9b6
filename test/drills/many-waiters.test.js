// With more waiters than the look-ahead, the order follows rules that the naive model does not have.
import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { ReservationRules } from '#src/machine/sessions/scheduler/reservation-rules.js'
import { compareWaiters } from '#src/machine/sessions/scheduler/service-order.js'
import { lock, semaphore } from '../support/machine-driver.js'
import { forSeeds } from '../support/random-protocol.js'
import { WaiterLoad, times } from '../support/waiter-load.js'
import { fillWith, MIXES } from '../support/waiter-mixes.js'
import { LONG_TTL, Workload } from '../support/workload.js'

const waitersOf = ({
  modules: {
    sessions: { waitQueues },
  },
}) => [...new Set([...waitQueues.sorted].flatMap((one) => waitQueues.waiterOf(one) ?? []))]

/** By a scan of every waiter, which needs none of the scheduler's indexes of candidates. */
function assertNoneOverlooked(machine) {
  if (machine.nextDue === 0) return
  const order = new ReservationRules()
  const missed = waitersOf(machine).filter((waiter) => waiter.queue.isEnabled && !order.blockerOf(waiter))
  assert.deepEqual(missed.sort(compareWaiters).map(({ lead }) => lead), []) // prettier-ignore
}

/** Applies entries to a machine, and to a twin that is often restored from the stored records. */
function withTwin(machine, prng) {
  const records = new Map()
  let twin
  return (now, commands, apply = () => machine.apply(now, commands)) => {
    if (!twin || prng.chance(0.05)) {
      for (const [key, value] of machine.store.takeChanges().changes) {
        if (value === null) records.delete(key)
        else records.set(key, value)
      }
      twin = new Machine(prng.shuffled(records))
    }
    const notices = apply()
    assert.deepEqual(twin.apply(now, commands), notices)
    assert.equal(twin.store.hash(), machine.store.hash())
    assert.equal(twin.nextDue, machine.nextDue)
    assertNoneOverlooked(machine)
    return notices
  }
}

t.test('in each mix no waiter is overlooked, and a restored replica agrees', async (t) => {
  const mixes = Object.keys(MIXES)
  t.doesNotThrow(() =>
    forSeeds(mixes.length, (seed) => {
      const { crowd, step } = fillWith(mixes[seed % mixes.length], 120, seed)
      const apply = withTwin(crowd.machine, crowd.prng)
      crowd.around = (own, commands) => apply(crowd.now, commands, own)
      for (let round = 0; round < 80; round++) {
        step()
        // Long enough for patience to run out.
        if (round % 20 === 10) crowd.elapse(11_000)
      }
    }),
  )
})

t.test(
  'on crowded random nets with little work in each entry, replicas agree and queueing never deadlocks',
  async (t) => {
    let mostQueues = 0
    forSeeds(8, (seed) => {
      const machine = Machine.forNewCluster()
      machine.settings.setLimits({ workPerEntry: [2, 5, 256][seed % 3] })
      const system = { machine, apply: (now, commands) => machine.apply(now, commands) }
      const workload = new Workload(seed, system, {
        revoking: seed % 2 === 0,
        changing: seed % 4 === 0,
        holdsOnly: seed % 3 === 0,
      })
      const apply = withTwin(machine, workload.prng)
      system.apply = (now, commands) => {
        // The workload expects each reply, and the news of each expiry, at once, so the next entries follow as they would on a leader.
        const notices = apply(now, commands)
        const isEnding = ({ ended, deadline }) => ended || deadline <= now
        while (machine.batches.hasDeferred || (commands.length === 0 && machine.core.leases.all().some(isEnding)))
          notices.push(...apply(now, []))
        return notices
      }
      workload.spanning = 0.7
      workload.clients.push(...times(40, () => workload.open(LONG_TTL)))
      for (let step = 0; step < 300; step++) workload.step()
      mostQueues = Math.max(
        mostQueues,
        ...machine.modules.sessions.waitQueues.sessions().map(({ queues }) => queues?.size ?? 0),
      )
      while (machine.nextDue < LONG_TTL) workload.elapse(Math.max(0, machine.nextDue - workload.now))
      assert(!waitersOf(machine).some(({ queue }) => queue.isEnabled), 'time alone lets every enabled waiter go')
    })
    t.ok(mostQueues > 16, `a session had ${mostQueues} queues`)
  },
)

t.test('a large request behind a crowd that waits for a lock is not starved by small ones', async (t) => {
  const crowd = new WaiterLoad()
  crowd.ask([lock('tenant')])
  times(200, () => crowd.ask([lock('tenant'), semaphore('s', 10)]))
  const small = crowd.ask([semaphore('s', 10, 5)])
  const large = crowd.ask([semaphore('s', 10, 10)])
  t.equal(crowd.ask([semaphore('s', 10)]).status, 'queued')
  crowd.held = []
  crowd.end(small)
  t.same(crowd.held, [{ client: large.client, request: large.request }])
})
