import t from 'tap'
import { spawnFor } from '../support/real.js'

t.test('immunization records each dose once, through the deaths of a worker and the leader', async (t) => {
  const { status, stdout, stderr } = await spawnFor(t, [process.execPath, 'examples/immunization/main.js']).result()
  t.same([status, stderr], [0, ''])
  t.match(stdout, /failed by worker: its worker was restarted.*done by restarted worker.*each dose once: A-17, B-4/s)
})
