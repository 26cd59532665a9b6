// Runs programs that use the test kit in processes of their own, to see what they print and whether they end.
import t from 'tap'
import { codeIn } from '../support/manual.js'
import { spawnFor } from '../support/real.js'

const runProgram = (t, code) =>
  spawnFor(t, [process.execPath, '--input-type=module', '--eval', code], { timeout: 30_000 }).result()

const START = `
import { createTestCluster } from 'petrel/testing'
const cluster = await createTestCluster({ handlerTimeout: 20 })
const client = await cluster.connect()
await client.deployWorkflow({ workflow: 'w', tasks: { hang: {}, rest: { sleep: '1d' } } })
await client.work({ hang: () => new Promise(() => undefined) })
const run = await client.startRun('w', { id: 'r' })
await client.lock('a').acquire()
`

t.test("the manual's programs pass", async (t) => {
  const programs = codeIn('docs/test-kit.md')
  t.ok(programs.length >= 3)
  for (const code of programs) t.has(await runProgram(t, code), { status: 0, stderr: '' })
})

t.test('a cluster holds nothing open, and a program ends whether or not it has closed the cluster', async (t) => {
  const check = `
    await cluster.advance('1h')
    const waiting = run.result().catch(() => undefined)
    await cluster.close()
    await new Promise(setImmediate)
    await new Promise(setImmediate)
    console.log(process.getActiveResourcesInfo().filter((kind) => !/Pipe|CloseReq/.test(kind)))`
  t.same(await runProgram(t, START + check), { status: 0, stdout: '[]\n', stderr: '' })
  t.same(await runProgram(t, START), { status: 0, stdout: '', stderr: '' })
})

t.test('a program that awaits a call for which time must pass is told so', async (t) => {
  const { status, stderr } = await runProgram(t, `${START} await run.result()`)
  t.equal(status, 13, 'Node ends the program for its unsettled await')
  t.match(stderr, /the result of the run "r" \(client-1\) has waited .*cluster\.advance/s)
  t.match(stderr, 'The task "rest" of the run "r" sleeps until the clock advances.')
})

t.test('a program that awaits a run which time cannot help is told what holds the run up', async (t) => {
  const stuck = `
    await client.deployWorkflow({ workflow: 'inner', tasks: { broken: {} } })
    const tasks = { misspelt: {}, hear: { waitFor: 'paid' }, nested: { run: 'inner' } }
    await client.deployWorkflow({ workflow: 'outer', tasks })
    await client.work({ broken: () => Promise.reject(new Error('a bug')) }, { onError: () => undefined })
    const outer = await client.startRun('outer', { id: 'o' })
    await cluster.advance('1d')
    await outer.result()`
  const { stderr } = await runProgram(t, START + stuck)
  t.match(stderr, /The task "broken" of the run ".*" has an open incident: ".*a bug/)
  t.match(stderr, 'The task "misspelt" of the run "o" waits for a worker')
  t.match(stderr, 'The task "hear" of the run "o" waits for the signal "paid".')
})
