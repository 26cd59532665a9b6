import { readdir, readFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import t from 'tap'
import { Child, eventually } from '#chaos/process/child.js'
import { startChaos } from '../support/chaos.js'
import { isRunning } from '../support/real.js'

t.test('a short run strikes with each fault that it is given, passes and cleans up', async (t) => {
  const faults = 'kill-leader,partition,clock-jump'
  const { chaos, scratch } = await startChaos(t, `--seed 4 --duration 1s --clients 2 --faults ${faults} --json`)
  const { status, stdout, stderr } = await chaos.result()
  t.equal(status, 0, stdout + stderr)
  const { verdict, faults: struck, observed, report } = JSON.parse(stdout)
  t.equal(verdict, 'pass')
  t.same(Object.keys(struck), faults.split(','))
  for (const [name, times] of Object.entries(struck)) t.ok(times > 0, name)
  for (const sign of ['node restarts', 'clock jumps that a process confirmed', 'state hashes compared']) {
    t.ok(observed[sign] > 0, sign)
  }
  t.match(await readFile(report, 'utf8'), /Passed[^]*<svg[^]*SIGKILL n\d/)
  t.match(await readFile(join(dirname(report), 'n1.log'), 'utf8'), /"serving"/)
  t.same(await readdir(scratch), [])
})

t.test('members come and go, and nodes that lose their data are replaced', async (t) => {
  const faults = 'remove-leader,transfer,flip-bit,wipe'
  const { chaos, scratch } = await startChaos(
    t,
    `--seed 2 --duration 1s --clients 3 --workloads locks,counters --faults ${faults} --json`,
  )
  const { status, stdout, stderr } = await chaos.result()
  t.equal(status, 0, stdout + stderr)
  const { faults: struck, observed, report } = JSON.parse(stdout)
  t.equal(observed['members replaced'], struck['flip-bit'] + struck.wipe)
  for (const sign of ['members added', 'members removed', 'hand-overs', 'bits flipped', 'data folders wiped']) {
    t.ok(observed[sign] > 0, sign)
  }
  t.equal(observed['lists of members compared'], 3)
  t.match(await readFile(report, 'utf8'), /bit \d of byte \d+[^<]*back as member \d/)
  t.same(await readdir(scratch), [])
})

t.test('when the tool is killed, its folder and its processes go too, stopped ones included', async (t) => {
  const { chaos, scratch } = await startChaos(t, '--nodes 1 --clients 1 --python-clients 0 --faults pause-node')
  const pids = await eventually(async () => {
    const { stdout } = await new Child(['ps', '-A', '-o', 'ppid=,pid=,stat=']).result()
    const rows = stdout.split('\n').map((line) => line.trim().split(/\s+/))
    const children = rows.filter(([parent]) => Number(parent) === chaos.process.pid)
    return children.some(([, , state]) => state.startsWith('T')) && children.map(([, pid]) => pid)
  })
  t.equal(pids.length, 3, 'a node, a client and the janitor')
  await chaos.stop('SIGKILL')
  await eventually(async () => !(await Promise.all(pids.map(isRunning))).includes(true))
  t.same(await readdir(scratch), [])
})
