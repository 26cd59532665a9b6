import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import t from 'tap'
import { readModelFile } from '#src/cli/model-file.js'
import { fire, isEnabled } from '#src/petri/net.js'
import { checkProtocol } from '#src/spec/check/check.js'
import { diagramOfWorkflow } from '#src/spec/workflow/diagram.js'
import { compileWorkflow } from '#src/spec/workflow/net.js'
import { readWorkflow } from '#src/spec/workflow/read.js'
import { petrelFor } from '../support/real.js'

const compile = (text) => compileWorkflow(readWorkflow(text, 'w.yaml'))
const of = (tasks) => compile(JSON.stringify({ workflow: 'w', tasks }))

/** The actions that can start once these have run. One that ends in ! has only started. */
function enabledAfter({ net, actions }, ...names) {
  const marking = [...net.initial]
  for (const name of names) {
    const { start, finish } = actions.get(name.replace('!', ''))
    if (!isEnabled(start, marking)) throw new Error(`${name} cannot start`)
    fire(start, marking, 1)
    if (!name.endsWith('!')) fire(finish, marking, 1)
  }
  return [...actions.values()].filter(({ start }) => isEnabled(start, marking)).map(({ name }) => name)
}

t.test('the examples are clean, and the commands take them', async (t) => {
  const [, manual] = /```yaml\n(.*?)```/s.exec(readFileSync('docs/workflows.md', 'utf8'))
  t.match(checkProtocol(compile(manual), { states: 1000 }), { complete: true, findings: { length: 0 } })
  const run = (...args) => petrelFor(t)(...args).result()
  t.match(await run('check', 'examples/immunization/immunization.yaml'), {
    status: 0,
    stdout: /^immunization: .*\nclean\n$/s,
  })
  t.match(await run('draw', 'examples/immunization/immunization.yaml'), { status: 0, stdout: /<svg.*skip vaccinate/s })
  t.match(await run('check', 'examples/orders.yaml'), { status: 0, stdout: /^orders-eu: a valid group/ })
})

t.test('each join starts and skips as it says', async (t) => {
  const maybe = { when: 'input.x' }
  const joins = Object.fromEntries(['all', 'any', 'settled'].map((join) => [join, { after: ['a', 'b'], join }]))
  const net = of({ a: maybe, b: maybe, ...joins })
  t.same(enabledAfter(net, 'a'), ['b', 'skip b', 'any'])
  t.same(enabledAfter(net, 'skip a'), ['b', 'skip b', 'skip all'])
  t.same(enabledAfter(net, 'a', 'b'), ['all', 'any', 'settled'])
  t.same(enabledAfter(net, 'a', 'skip b'), ['skip all', 'any', 'settled'])
  t.same(enabledAfter(net, 'skip a', 'skip b'), ['skip all', 'skip any', 'settled'])
})

t.test("an alternate runs only in its task's place, and data objects are locked", async (t) => {
  const chain = of({ a: { alternate: 'b' }, b: { alternate: 'c' }, c: null, next: { after: 'a' } })
  t.same(enabledAfter(chain), ['a', 'give up a'])
  t.same(enabledAfter(chain, 'give up a', 'give up b', 'c'), ['next'])
  const data = of({ r1: { reads: 'x' }, r2: { reads: 'x' }, w1: { writes: 'x' }, w2: { reads: 'x', writes: 'x' } })
  t.same([enabledAfter(data, 'r1!'), enabledAfter(data, 'w1!')], [['r2'], []])
})

t.test('a stopped run waits for its running tasks, and then undoes the latest first', async (t) => {
  const tasks = { a: { undo: 'undo a' }, b: { after: 'a' }, c: { after: 'b', undo: 'undo c' }, d: { after: 'a' } }
  const net = of({ ...tasks, 'undo a': null, 'undo c': { alternate: 'by hand' }, 'by hand': null })
  t.same(enabledAfter(net, 'a', 'fail or cancel'), ['begin undoing'])
  t.same(enabledAfter(net, 'a', 'b!', 'fail or cancel'), [])
  t.same(enabledAfter(net, 'a', 'b', 'c', 'd'), [])
  const undoing = ['a', 'b', 'c', 'fail or cancel', 'begin undoing']
  t.same(enabledAfter(net, ...undoing), ['undo c', 'give up undo c'])
  t.same(enabledAfter(net, ...undoing, 'undo c!'), [])
  t.same(enabledAfter(net, ...undoing, 'give up undo c'), ['by hand'])
  t.same(enabledAfter(net, ...undoing, 'undo c'), ['undo a'])
})

t.test("the shop's order is clean, and its picture describes each task in the words of the file", async (t) => {
  const { workflow } = await readModelFile('examples/shop/order.yaml')
  t.match(checkProtocol(compileWorkflow(workflow), { states: 1000 }), {
    complete: true,
    findings: { length: 0 },
    warnings: { length: 0 },
  })
  const { notes, steps } = diagramOfWorkflow(workflow)
  t.same(notes, ['the whole run uses: lock "customer-" + input.customer'])
  t.has(Object.fromEntries(steps.map((step) => [step.name, step.notes.join('; ')])), {
    ship: 'forEach: input.items; concurrency: 3',
    pickup: 'waitFor: carrier; timeout: 3d',
    track: 'until: output.track.delivered; every: 1h',
    'repeat track': '',
    rest: 'sleep: 30d',
    bill: 'run: invoice',
    refund: 'undoes charge',
  })
})

t.test('whatever is accepted can always finish, and has no dead task', async (t) => {
  const NAMES = ['a', 'skip a', 'a.done', 'é "\\\n', 'data (x)']
  const object = fc.constantFrom('x', 'a.done')
  const keys = {
    after: fc.uniqueArray(fc.nat(4)),
    join: fc.constantFrom('all', 'any', 'settled'),
    when: fc.constant('input.x'),
    reads: object,
    writes: object,
    alternate: fc.constant(true),
    undo: fc.constant(true),
  }
  const isClean = fc.property(
    fc.array(fc.record(keys, { requiredKeys: ['after'] }), { minLength: 1, maxLength: 5 }),
    (drawn) => {
      const tasks = {}
      drawn.forEach(({ after: earlier, join, alternate, undo, ...rest }, at) => {
        const after = earlier.filter((other) => other < at).map((other) => NAMES[other])
        tasks[NAMES[at]] = {
          ...rest,
          ...(after.length > 0 && { after, join }),
          ...(alternate && { alternate: `spare ${at}` }),
          ...(undo && { undo: `undo ${at}` }),
        }
        if (alternate) tasks[`spare ${at}`] = {}
        if (undo) tasks[`undo ${at}`] = { writes: rest.writes }
      })
      const { complete, findings } = checkProtocol(of(tasks), { states: 100_000 })
      return complete && findings.length === 0
    },
  )
  t.doesNotThrow(() => fc.assert(isClean, { seed: 1, numRuns: 60 }))
})

t.test('the most tasks compile, and one more is refused', async (t) => {
  const tasks = (count) =>
    Array.from({ length: count }, (_, at) => [`t${at}`, { when: 'input.x', reads: 'x', writes: `own${at % 249}` }])
  const last = { after: tasks(249).map(([name]) => name), join: 'settled', writes: 'x' }
  t.equal(of({ ...Object.fromEntries(tasks(249)), last }).declaredPlaces.size, 3 * 249 + 2 + 250)
  t.throws(() => of(Object.fromEntries(tasks(251))), { code: 'LIMIT', message: /at most 250/ })
})

t.test('a mistake is named, with its line', async (t) => {
  const before = 'workflow: w\ntasks:\n  first: { user: clerk, form: { born: date } }\n  aside:\n  '
  for (const [task, message] of [
    ['a: { afer: first }', /did you mean "after"/],
    ['a: { after: frist }', /unknown task "frist"; did you mean "first"/],
    ['a: { after: b }\n  b: { after: a }', /a cycle: "a" waits for "b" waits for "a"/],
    ['a: { alternate: a }', /a cycle: "a" waits for "a"/],
    ['a: { after: aside }\n  b: { alternate: aside }', /"aside" is an alternate, whose output is that of "b"/],
    ['a: { alternate: b }\n  b: { after: first }', /cannot have after/],
    ['a: { when: false }', /can never run/],
    ['a: { when: 1 > 2 }', /can never run/],
    ['a: { when: input.n > 1 && input.n <= 1 }', /conditions of "a" exclude each other/],
    ['a: { after: [b, c] }\n  b: { when: input.x }\n  c: { when: "!input.x" }', /"b" and "c" exclude.*join: any/],
    ['a: { after: b, when: input.k == "x" }\n  b: { when: input.k == "y" }', /"b" and "a" exclude/],
    ['a: { uses: [{ rwLock: l, action: read }, { rwLock: l, action: write }] }', /named twice/],
    ['a: { after: b-c, when: output.b-c.ok }\n  b-c:', /output\["b-c"\]/],
    ['a: { when: has(input) }', /as in has\(input\.KEY\)/],
    ['a: { after: first, when: has(skipped.first) }', /write skipped\.first without has/],
    ['a: { when: skipped.aside }', /"aside" does not come before/],
    ['a: { when: has(output.aside) }', /"aside" does not come before/],
    ['a: { after: first, when: has(output.first.bron) }', /unknown field "bron"/],
    ['a: { after: first, when: output.first.born > 2000 }', /output\.first\.born is text and a value is a number/],
    ['a: { after: first, when: output.first.born }', /must be true or false, but it is text/],
    ['a: { when: 1 / 0 > 1 }', /divides by zero/],
    ['a: { when: input.prise > 1 }\ninput: { price: number }', /unknown field "prise"; did you mean "price"/],
    ['a: { when: price > 1 }\ninput: { price: number }', /write input\.price/],
    ['a: { when: input.a-b > 1 }\ninput: { a-b: number }', /input\["a-b"\]/],
    ['a: { when: input.price == 1 }\ninput: { price: string }', /input\.price is text.*double\(\)/],
    ['a: { when: "input.n in [\'a\']" }\ninput: { n: integer }', /input\.n is a number and a value is text/],
    ['a: { when: input.n.x }\ninput: { n: integer }', /needs a map, but input\.n is a number/],
    ['a: { uses: { lock: { cel: input.n } } }\ninput: { n: integer }', /must be text, but it is a number/],
    ['a: { when: input.café }', /as input\["café"\]/],
    ['a: { when: null }', /such as input\.amount > 100/],
    ['a: { join: any }', /needs after/],
    ['a: { after: first, when: output.aside.ok }', /"aside" does not come before this task/],
    ['a: { after: first, when: output.first.bron == "x" }', /unknown field "bron"; did you mean "born"/],
    ['a: { after: first, when: first.born }', /write output\.first/],
    ['a: { when: input.x.matches("a") }', /no function matches/],
    ['a: { when: "input.x[output.aside.y]" }', /"aside" does not come before/],
    ['a: { when: 1 + 1 }', /must be true or false/],
    ['a: { form: { x: string } }', /needs user/],
    ['a: { user: u, form: { x: text } }', /unknown value "text"/],
    ['a: { user: u, transactional: true }', /for a worker's task/],
    ['a: { retry: { attemps: 2 } }', /did you mean "attempts"/],
    ['a: { timeout: soon }', /expected a duration/],
    ['a: { uses: { rate: r, per: 1s } }', /a rate needs limit/],
    ['a: { uses: { semaphore: s, permits: 1, count: 2 } }', /can never run/],
    ['a: { uses: { lock: l, permits: 1 } }', /a lock takes no permits/],
    ['a: { uses: { lock: { cel: 1 + 1 } } }', /must be text/],
  ]) {
    t.throws(
      () => compile(before + task),
      { code: 'INVALID', message: new RegExp(`^w\\.yaml:5: .*${message.source}`) },
      task,
    )
  }
})

t.test('conditions that can all hold are accepted, and a costly one is not', async (t) => {
  const sides = 'workflow: w\ntasks:\n  b: { when: input.x }\n  c: { when: "!input.x" }\n  '
  for (const task of [
    'a: { after: [b, c], join: any, when: input.x }',
    'a: { after: b, join: settled, when: "!input.x" }',
    'a: { after: c, when: input.x || input.y }',
    'a: { after: b, join: settled, when: skipped.b || has(output.b) && has(output.b.ok) }',
    `a: { after: b, when: '"b" in output && has(output["b"]) && double(input["café"]) > 3 * 0.5' }`,
    'a: { after: [b, c], join: any, when: "!has(output.b)" }\n  d: { after: a, when: has(output.b) }',
    'a: { when: has(input.n) && input.n != null && input.m.k > input.n }\ninput: { x: boolean, n: number?, m: map }',
    'a: { when: "(input.p + 1) * 2 > 3 && input.p + 1 * 2 <= 3" }',
    'a: { when: "input.p - (1 - 2) == 3 && input.p - 1 - 2 != 3" }',
    'a: { when: input.n == 1 && input.n == 1.0 && input.n != 2 && input.n >= 1 && input.n <= 1 }',
    'a: { uses: [{ lock: l }, { rwLock: l, action: read }, { session: l, action: p }, { session: l, action: q }] }',
  ])
    t.doesNotThrow(() => compile(sides + task), task)
  t.throws(() => compile(`${sides}a: { when: size(input.s${' + input.s'.repeat(17)}) > 0 }`), { code: 'LIMIT' })
})
