// The worked example in the README of src/machine/workflows.
import t from 'tap'
import { deploy, work } from '../support/fillers.js'
import { lock, MachineDriver } from '../support/machine-driver.js'

const LEASE_MS = 20_000

/** Plays the example until the second job waits for the lock that the first job still has. */
function playOpening(t) {
  const driver = new MachineDriver()
  const run = () => driver.machine.workflows.views.getRun('r')
  const states = () => run().jobs.map(({ row }) => row.state)
  const holder = driver.request([lock('ledger')], 'client')
  driver.do(deploy('w', { charge: { uses: { lock: 'ledger' }, timeout: '5s', retry: { backoff: '1s' } } }))
  driver.do({ type: 'start-run', workflow: 'w', id: 'r', input: '{}' })
  t.same(states(), ['queued'])
  t.equal(driver.machine.counts.waiters, 0, 'a job does not ask for its lock while no worker could run it')
  const [worker, registration] = [driver.client({ ttl: LEASE_MS }), work('worker', ['charge'], 2)]
  worker.do(registration)
  t.same(states(), ['blocked'])
  holder.finish()
  t.same(states(), ['running'])
  driver.elapse(5000)
  t.same(states(), ['revoked', 'paused'])
  driver.elapse(1000)
  t.same(states(), ['revoked', 'blocked'])
  const report = ({ row }) => {
    const attempt = [row.run, row.stage, row.fence]
    return worker.do({ type: 'task-done', identity: registration.identity, attempt, output: 'null' })
  }
  return { driver, worker, run, states, report }
}

t.test('the retry gets the lock once the worker has confirmed the recall', async (t) => {
  const { worker, run, states, report } = playOpening(t)
  worker.do({ type: 'relinquish', position: run().jobs[0].row.position })
  t.same(states(), ['running'])
  t.equal(report(run().jobs[0]).verdict, 'accepted')
  t.same([run().row.status, run().tasks[0].attempts, states()], ['done', 2, []])
})

t.test('a late result is adopted, and the retry never begins', async (t) => {
  const { run, states, report } = playOpening(t)
  t.equal(report(run().jobs[0]).verdict, 'accepted')
  t.same([run().row.status, run().tasks[0].attempts, states()], ['done', 1, []])
})

t.test("without a confirmation, the lock moves at the deadline that the worker's lease had", async (t) => {
  const { driver, worker, states } = playOpening(t)
  worker.renew()
  driver.elapse(LEASE_MS - driver.now - 1)
  t.same(states(), ['revoked', 'blocked'])
  driver.elapse(1)
  t.same(states(), ['running'])
})
