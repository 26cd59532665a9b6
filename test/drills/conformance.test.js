// Both clients pass the conformance suite, and the suite catches a client that breaks a rule.
import { spawnSync } from 'node:child_process'
import t from 'tap'
import { FLAWS } from '../../clients/conformance/drivers/flaws.js'
import { ConformanceRun } from '../../clients/conformance/runner/run.js'
import { SCENARIOS } from '../../clients/conformance/scenarios/index.js'
import { spawnFor } from '../support/real.js'

const DRIVERS = 'clients/conformance/drivers'
const node = (program) => `"${process.execPath}" ${DRIVERS}/${program}`
const python = (form) => `PYTHONPATH=clients/python/src python3 -B ${DRIVERS}/python.py ${form}`
const hasPython = spawnSync('python3', ['-c', 'import sys; sys.exit(sys.version_info < (3, 10))']).status === 0
const NEEDS_PYTHON = { skip: !hasPython && 'python3 is missing, or is older than 3.10' }

// A driver's command is relative to the folder from which npm was called, and these are relative to the checkout.
delete process.env.INIT_CWD
const suite = (t, ...args) => spawnFor(t, [process.execPath, 'clients/conformance/main.js', ...args]).result()

const passes = (driver, skipped) => async (t) => {
  const { status, stdout, stderr } = await suite(t, '--driver', driver)
  const unusual = stdout.replace(/^ok .*\n/gm, '') + stderr
  t.match(unusual, `\n${SCENARIOS.length - skipped} passed, 0 failed, ${skipped} skipped\n`)
  t.equal(status, 0)
}

t.test('the JavaScript library conforms', passes(node('javascript.js'), 0))
t.test('the blocking Python client conforms, and cannot cancel', NEEDS_PYTHON, passes(python('blocking'), 2))
t.test('the asyncio Python client conforms', NEEDS_PYTHON, passes(python('asyncio'), 0))

t.test('each flaw fails a scenario that the same client passes without it', async (t) => {
  const run = new ConformanceRun()
  t.teardown(() => run.close())
  await run.start()
  const resultsOf = async (flaw, titles) => {
    const results = []
    const scenarios = SCENARIOS.filter(({ title }) => titles.includes(title))
    await run.test(node(`minimal.js ${flaw}`), scenarios, (result) => results.push(result))
    return results
  }
  const titles = Object.values(FLAWS).map(([title]) => title)
  const sound = await resultsOf('', titles)
  t.equal(sound.length, titles.length)
  for (const { title, outcome, detail } of sound)
    t.same({ outcome, detail }, { outcome: 'ok', detail: undefined }, title)
  await Promise.all(
    Object.entries(FLAWS).map(async ([flaw, [title, detail]]) =>
      t.match(await resultsOf(flaw, [title]), [{ outcome: 'FAIL', detail }], flaw),
    ),
  )
})

t.test('the exit status tells a failure from a broken driver and from bad options', async (t) => {
  const only = ['--only', 'the reply to a fire is lost']
  const flawed = await suite(t, '--driver', node('minimal.js new-key-for-each-attempt'), ...only)
  t.match(flawed, { status: 1, stdout: /^FAIL .*scenarios\/exactly-once.js:\d+.*0 passed, 1 failed/s })
  t.match(await suite(t, '--driver', 'echo welcome', ...only), { status: 3, stderr: /not JSON.*welcome/ })
  t.match(await suite(t, '--list', '--only', 'nothing like it'), { status: 2, stderr: /no scenario has/ })
})
