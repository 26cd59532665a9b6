import { readFile } from 'node:fs/promises'
import t from 'tap'
import { Child } from '#chaos/process/child.js'
import { canRunPython, PYTHON_NEEDS } from '#chaos/real/python.js'
import { passChaos } from '../support/chaos.js'
import { temporaryFolder } from '../support/temporary.js'

const skip = !canRunPython() && `it needs ${PYTHON_NEEDS}`

t.test('both forms of the Python client get grants, and suffer each client fault', { skip }, async (t) => {
  const faults = 'kill-client,pause-client,partition-client'
  const args = `--seed 1 --nodes 1 --clients 3 --workloads locks,semaphore,counters --faults ${faults}`
  const { grants, history } = await passChaos(t, args)
  for (const language of ['JavaScript', 'blocking Python', 'asyncio Python']) t.ok(grants[language] > 0, language)
  const events = (await readFile(history, 'utf8')).trim().split('\n').map(JSON.parse)
  for (const fault of faults.split(','))
    t.match(events.find(({ name }) => name === fault).detail, /c\d, (py1|aio2)$/, fault)
})

t.test('without Python, a run says so and goes on, unless it was told to have Python clients', async (t) => {
  const folder = await temporaryFolder(t)
  const args = `--nodes 1 --clients 1 --workloads locks --faults none --duration 1s --out ${folder}`.split(' ')
  const chaos = (...more) =>
    new Child([process.execPath, 'dist/chaos/real/main.js', ...args, ...more], { env: { PATH: folder } }).result()
  t.match(await chaos(), {
    status: 0,
    stderr: /Skipping the Python clients/,
    stdout: /blocking Python 0, asyncio Python 0/,
  })
  t.match(await chaos('--python-clients', '1'), { status: 2, stderr: /--python-clients needs python3/ })
})
