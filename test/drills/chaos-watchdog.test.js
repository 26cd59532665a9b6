import t from 'tap'
import { passChaos } from '../support/chaos.js'

t.test('a real watchdog restarts a killed node and replaces a wiped one, under load', async (t) => {
  const { faults, observed } = await passChaos(
    t,
    '--seed 1 --clients 2 --workloads locks --faults watchdog-kill,watchdog-wipe',
  )
  t.ok(faults['watchdog-kill'] > 0 && faults['watchdog-wipe'] > 0)
  t.equal(observed['dead nodes that a watchdog restarted'], faults['watchdog-kill'])
  t.equal(observed['members that a watchdog replaced'], faults['watchdog-wipe'])
})
