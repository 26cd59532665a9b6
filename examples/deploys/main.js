// Runs release.sh against three fresh nodes. With a cluster of your own, and `petrel` on the PATH, run it directly.
import assert from 'node:assert/strict'
import { symlink } from 'node:fs/promises'
import { delimiter, dirname, join } from 'node:path'
import { Child, PETREL } from '#chaos/process/child.js'
import { onCluster, say } from '../stage.js'

await onCluster(async ({ cluster, folder, later }) => {
  await symlink(PETREL[1], join(folder, 'petrel'))
  const PATH = [folder, dirname(process.execPath), process.env.PATH].join(delimiter)
  const env = { ...process.env, PATH, PETREL_ENDPOINTS: cluster.endpoints.join() }
  const running = new Set()
  const moments = []
  function onLine(line) {
    const [, step, job] = /^(begin|end) (migration|deploy \w+)/.exec(line) ?? []
    if (step === 'begin') moments.push([...running, job])
    if (step) running[step === 'begin' ? 'add' : 'delete'](job)
    say(`  ${line.padEnd(34)}${step ? `running: ${[...running].join(', ') || 'nothing'}` : ''}`.trimEnd())
  }
  say('\nrelease.sh:')
  const script = new Child([join(import.meta.dirname, 'release.sh')], { env, onLine })
  later(() => script.stop())
  const { status, stderr } = await script.result()
  assert.deepEqual([status, stderr, moments.length], [0, '', 6])
  for (const jobs of moments)
    assert(jobs.length <= (jobs.includes('migration') ? 1 : 2) && new Set(jobs).size === jobs.length)
  say('\nNever more than two deploys, never two for one tenant, and the migration ran alone.')
})
