import t from 'tap'
import { isRunning, spawnFor } from '../support/real.js'

t.test('the demo survives its kill, reports the pause and leaves no node behind', async (t) => {
  const { status, stdout, stderr } = await spawnFor(t, [process.execPath, 'examples/demo.js']).result()
  t.equal(status, 0, stderr)
  t.match(stdout, /SIGKILL[^]*\d+ ms[^]*survived[^]*instructor takes[^]*student-2 takes[^]*student-3 takes/)
  const pids = [...stdout.matchAll(/, pid (\d+)/g)].map(([, pid]) => pid)
  t.same(await Promise.all(pids.map(isRunning)), [false, false, false])
})
