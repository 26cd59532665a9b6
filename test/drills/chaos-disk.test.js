import t from 'tap'
import { Child } from '#chaos/process/child.js'
import { passChaos } from '../support/chaos.js'
import { NEEDS_FAULTY_DISK } from '../support/faulty-disk.js'

t.test('HTTP callers see a correct history through power cuts and disk errors', NEEDS_FAULTY_DISK, async (t) => {
  const faults = 'power-cut-all,disk-error,disk-full'
  const { observed } = await passChaos(t, `--seed 1 --clients 2 --workloads httpLocks,httpCounters --faults ${faults}`)
  for (const sign of ['stops after EIO', 'stops after ENOSPC', 'HTTP calls that got a replayed answer']) {
    t.ok(observed[sign] > 0, sign)
  }
  t.match(Object.keys(observed).join(), /files whose unsynced writes were/)
})

t.test('without a compiler, asking for a disk fault says what is missing', async (t) => {
  const command = [process.execPath, 'dist/chaos/real/main.js', '--faults', 'power-cut']
  t.match(await new Child(command, { env: { PATH: '/nonexistent' } }).result(), {
    status: 2,
    stderr: /the fault power-cut needs Linux and a C compiler/,
  })
})
