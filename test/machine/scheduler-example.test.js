// The worked example in the scheduler's README.
import t from 'tap'
import { lock, MachineDriver, semaphore } from '../support/machine-driver.js'

const DEFAULT_PATIENCE_MS = 10_000
const permits = (count) => semaphore('jobs', 3, count)

/** Plays the example up to the release by P. */
function playOpening(t) {
  const driver = new MachineDriver()
  const holders = () => driver.holdersOf('semaphore/jobs')
  const p = driver.request([permits(2)], 'P')
  const l = driver.request([lock('a')], 'L')
  const w1 = driver.request([permits(1), lock('a')], 'W1')
  const w2 = driver.request([permits(3)], 'W2')
  driver.request([permits(1)], 'W3')
  driver.request([permits(1)], 'W4')
  t.same(holders(), ['P'], 'W2 holds W3 back although a permit is free')
  l.finish()
  t.same(holders(), ['P', 'W1'], 'W2 cannot hold back the earlier W1')
  driver.elapse(2 * DEFAULT_PATIENCE_MS)
  p.finish()
  t.same(holders(), ['W1'], "W2's patience was paused while no permit was free")
  return { driver, holders, w1, w2 }
}

t.test('the large request is granted before the small ones that came after it', async (t) => {
  const { holders, w1, w2 } = playOpening(t)
  w1.finish()
  t.same(holders(), ['W2'])
  w2.finish()
  t.same(holders(), ['W3', 'W4'])
})

t.test('when its patience runs out, only those who are already waiting pass it', async (t) => {
  const { driver, holders, w1 } = playOpening(t)
  driver.elapse(DEFAULT_PATIENCE_MS)
  t.same(holders(), ['W1', 'W3', 'W4'])
  w1.finish()
  t.equal(driver.request([permits(1)], 'W5').status, 'queued')
})
