// The mistakes that people make in their first workflows are refused, with a message that says what to write.
import t from 'tap'
import { readWorkflow } from '#src/spec/workflow/read.js'

const read = (task, head = 'input: { id: string, lines: list }') =>
  readWorkflow(`workflow: w\n${head}\ntasks:\n  a: ${task}\n`, 'w.yaml')

t.test('a setting that would silently mean something else is refused', async (t) => {
  for (const [task, message] of [
    ['{ sleep: 30 }', /w.yaml:4: tasks.a.sleep: 30 needs a unit, as in 30ms, 30s or 30d/],
    ['{ sleep: "30" }', /needs a unit/],
    ['{ waitFor: paid, timeout: 3600 }', /timeout: 3600 needs a unit/],
    ['{ until: output.a.ok, every: 30 }', /every: 30 needs a unit/],
    ['{ until: output.a.ok }', /it needs every/],
    ['{ until: output.a.ok, run: other }', /it needs every/],
    ['{ uses: { lock: input.id } }', /every run would use the same name, "input.id"/],
    [`{ uses: { lock: '"user-" + input.id' } }`, /the same name/],
    ['{ uses: { lock: "user-${input.id}" } }', /the same name/],
    ['{ forEach: input.lines, uses: { lock: item } }', /the same name/],
    ['{ run: other, input: { cel: input } }', /without { cel: }/],
  ])
    t.throws(() => read(task), { code: 'INVALID', message }, task)
  t.throws(() => read('{}', 'uses: { lock: input.id }'), { message: /w.yaml:2: .*the same name/ })
})

t.test('the same settings are accepted where they are meant', async (t) => {
  for (const task of [
    '{ sleep: 0 }',
    '{ sleep: 30ms }',
    '{ timeout: 3600 }',
    '{ until: output.a.ok, every: 0 }',
    '{ until: output.a.ok, waitFor: part }',
    '{ until: output.a.ok, user: editor }',
    '{ uses: [{ lock: items }, { lock: raw-input.csv }, { lock: output }] }',
  ])
    t.equal(read(task).name, 'w', task)
  t.equal(read('{ uses: { lock: output.csv } }', '').name, 'w', 'a file for release 0.1.0 may have any name')
})

t.test('an error says what to write instead', async (t) => {
  for (const [task, message] of [
    ['{ wait: 3d }', /unknown key "wait"; write "sleep" .* or "waitFor"/],
    ['{ dependsOn: b }', /write "after"/],
    ['{ compensate: b }', /write "undo"/],
    ['{ sleep: 1 month }', /months and years differ in length/],
    ['{ sleep: 30 days }', /in the units ms, s, m, h and d/],
    ['{ sleep: input.id }', /write { cel: input.id }/],
    ['{ sleep: 2030-01-31T09:00:00Z }', /write { until: 2030-01-31T09:00:00Z }/],
    ['{ forEach: { cel: input.lines } }', /without { cel: }/],
    ['{ until: { cel: output.a.ok }, every: 1s }', /without { cel: }/],
    ['{ when: { cel: "true" } }', /without { cel: }/],
    ['{ run: other, input: { plan: pro } }', /for fixed text, write '"pro"'/],
    ['{ run: other, input: { amount: 5 } }', /put a fixed number or truth value in quotes/],
    ['{ forEach: "input.lines.filter(x, x > 1)" }', /no function filter\(\), so compute that in a task/],
    ['\n    forEach: input.id == "" ? [] : [1]', /put a value that contains ": " in quotes/],
  ])
    t.throws(() => read(task), { code: 'INVALID', message }, task)
  t.throws(() => read('{}', 'cron: "@daily"'), { message: /petrel schedule create/ })
})
