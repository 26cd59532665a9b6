// Three visits to a clinic, during which a worker and the leader are killed.
import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { onCluster, say } from '../stage.js'
import { startRegistry } from './registry.js'

const TASKS = 'fetch_record,fetch_from_archive,check_coverage,record_dose,discharge'
const here = (name) => join(import.meta.dirname, name)

await onCluster(async ({ cluster, newClient, folder, later }) => {
  const registry = await startRegistry(join(folder, 'registry'))
  later(() => registry.close())
  const worker = [process.execPath, here('worker.js'), registry.url, join(folder, 'journal')]
  const watchdog = new Child([
    ...PETREL,
    'watchdog',
    '--endpoints',
    cluster.endpoints.join(),
    '--tasks',
    TASKS,
    '--',
    ...worker,
  ])
  later(() => watchdog.stop())
  const client = await newClient()
  await client.deployWorkflow(await readFile(here('immunization.yaml'), 'utf8'))

  async function fillIn(role, form, meanwhile) {
    const item = await eventually(async () => (await client.worklist(role))[0])
    await item.claim(`${role}-1`)
    await meanwhile?.()
    await item.complete(form)
  }

  async function visit(id, { input, patient, lot, duringReview }) {
    const run = await client.startRun('immunization', { id, input })
    await fillIn('clerk', { name: patient, born: '2020-02-29' })
    await fillIn('nurse', { vaccinate: lot !== undefined }, duringReview)
    if (lot) await fillIn('nurse', { lot })
    const { status, output } = await run.result()
    for (const { task = '', type, by, cause } of (await run.describe()).history)
      say(`  ${task.padEnd(20)}${type}${by ? ` by ${by}` : ''}${cause ? `: ${cause}` : ''}`)
    assert.equal(status, 'done')
    return output
  }

  say('\nVisit 1: the record comes from the archive, and the nurse decides against a dose.')
  const first = await visit('visit-1', { input: { archived: true }, patient: 'patient-1' })
  assert.deepEqual([first.fetch_record.archived, first.discharge.vaccinated], [true, false])

  say('\nVisit 2: the worker is killed just after it has prepared the dose in the registry.')
  await visit('visit-2', { input: { crash: true }, patient: 'patient-2', lot: 'A-17' })

  say('\nVisit 3: the leader is killed while the nurse has the review open.')
  const duringReview = async () => cluster.kill(await cluster.settled())
  const third = await visit('visit-3', { patient: 'patient-2', lot: 'B-4', duringReview })
  assert.deepEqual(third.fetch_record.doses, ['A-17'])

  const [doses, states] = [await registry.dosesOf('patient-2'), await registry.states()]
  assert.deepEqual(
    [doses, states],
    [
      ['A-17', 'B-4'],
      ['rolled back', 'committed', 'committed'],
    ],
  )
  say(`\nThe registry has each dose once: ${doses.join(', ')}. Its transactions: ${states.join(', ')}.`)
})
