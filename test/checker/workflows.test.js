import t from 'tap'
import { checkWorkflows } from '#src/spec/check/workflows.js'
import { readWorkflow } from '#src/spec/workflow/read.js'

function check(definitions, states = 1000) {
  const workflows = Object.entries(definitions).map(([workflow, rest]) =>
    readWorkflow(JSON.stringify({ workflow, ...rest })),
  )
  return checkWorkflows(workflows, { states, proofWork: 1e9 })
}

const deadlockIn = (definitions) => check(definitions)[0].findings[0]?.message
const holding = (uses, needs) => ({ uses, tasks: { work: { uses: needs } } })
const [x, y, z] = ['x', 'y', 'z'].map((lock) => ({ lock }))

t.test('a workflow with 200 tasks side by side is proved', async (t) => {
  const names = Array.from({ length: 200 }, (_, at) => `t${at}`)
  const tasks = Object.fromEntries(
    names.map((name, at) => [name, at < 5 ? { when: `input.${name}`, undo: `undo ${name}` } : {}]),
  )
  for (const name of names.slice(0, 5)) tasks[`undo ${name}`] = {}
  const [report] = check({ wide: { tasks: { ...tasks, end: { after: names } } } })
  t.same([report.proved, report.findings, report.notes, report.complete], [['deadlock'], [], [], false])
})

t.test('workflows that take two locks in opposite orders are reported, and no others', async (t) => {
  const reports = check({ a: holding(x, y), b: holding(y, x), apart: holding(z, { lock: 'w' }) })
  t.same(
    reports.map(({ deadlock, proved }) => [deadlock, proved]),
    [
      [true, []],
      [true, []],
      [false, ['deadlock']],
    ],
  )
  t.equal(
    reports[0].findings[0].message,
    'deadlock between runs: a run of "a" holds lock "x", while its task "work" waits for lock "y"; ' +
      'and a run of "b" holds lock "y", while its task "work" waits for lock "x"',
  )
  t.match(deadlockIn({ a: holding(x, y), b: holding(y, z), c: holding(z, x) }), /"a".*"b".*"c"/)
  t.notOk(deadlockIn({ a: holding(x, y), b: holding(y, z) }), 'one order')
  t.notOk(deadlockIn({ a: holding([x, z], y), b: holding([y, z], x) }), 'a common lock keeps the runs apart')
  t.notOk(deadlockIn({ a: holding(x, y), b: { tasks: { both: { uses: [y, x] } } } }), 'a task takes all or nothing')
})

t.test('permits, readers, computed names and child runs count', async (t) => {
  const pool = { semaphore: 'pool', permits: 3 }
  t.match(deadlockIn({ a: holding(pool, x), b: holding(x, pool) }), /3 runs of "a" each hold semaphore "pool"/)
  t.notOk(deadlockIn({ a: holding([pool, y], x), b: holding(x, pool) }), 'only one run of a can hold a permit')
  const [read, write] = ['read', 'write'].map((action) => ({ rwLock: 'r', action }))
  t.notOk(deadlockIn({ a: holding(read, x), b: holding(x, read) }))
  t.ok(deadlockIn({ a: holding(read, x), b: holding(x, write) }))
  const account = (field) => ({ lock: { cel: `"account-" + input.${field}` } })
  t.match(
    deadlockIn({ transfer: holding(account('from'), account('to')) }),
    /holds lock "account-‹a›".*lock "account-‹b›"/,
  )
  t.notOk(deadlockIn({ order: holding(account('from'), { lock: { cel: '"stock-" + input.item' } }) }))
  t.ok(deadlockIn({ a: holding(account('from'), x), b: holding(x, { lock: 'account-fees' }) }))
  const parent = { uses: x, tasks: { call: { run: 'child' } } }
  t.match(
    deadlockIn({ parent, child: { uses: y, tasks: { work: {} } }, b: holding(y, x) }),
    /child run of "child" waits for lock "y"/,
  )
})
