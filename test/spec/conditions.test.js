import fc from 'fast-check'
import t from 'tap'
import { Bindings } from '#src/spec/workflow/bindings.js'
import { formulaOf } from '#src/spec/workflow/expression.js'
import { readWorkflow } from '#src/spec/workflow/read.js'

/** The task `done` has an output, `passed` was skipped, and `open` has yet to be decided. */
const factsOf = (input, clusterVersion = 2) =>
  new Bindings(clusterVersion, {
    textOf: (task) => (task === undefined ? JSON.stringify(input) : task === 'done' ? '{"ok":true}' : undefined),
    isSkipped: (task) => task === 'passed',
    isWaiting: (task) => task === 'open',
  })

function evaluate(when, input) {
  const tasks = { done: null, passed: null, open: null, a: { after: ['done', 'passed', 'open'], when } }
  readWorkflow(JSON.stringify({ workflow: 'w', tasks }))
  return formulaOf(when, 'boolean')(factsOf(input))
}

t.test('a condition has the value that it has on paper', async (t) => {
  for (const [when, input] of [
    ['input.a * input.b > 100', { a: 499.99, b: 3 }],
    ['input.a * input.b == 59.97', { a: 19.99, b: 3 }],
    ['input.a + input.b == 0.3 && input.a - input.b == -0.1', { a: 0.1, b: 0.2 }],
    ['input.a / input.b == 2.5 && int(input.a / input.b) == 2 && input.a / -input.b < -2', { a: 5, b: 2 }],
    ['input.a / 3 * 3 == 1 && input.a / 3 > 0.3333333333333333', { a: 1 }],
    ['input.a % 2 == -1.5 && int(input.a) == -5', { a: -5.5 }],
    ['int(input.a * 100) == 1999 && string(input.a * 3) == "59.97"', { a: 19.99 }],
    ['input.a * input.a * input.a > input.a', { a: Number.MAX_SAFE_INTEGER }],
    ['double(input.a) * 3 == 1499.97 && int(input.b) == 7', { a: '499.99', b: '007' }],
    ['int(input.a) == 3889108265204450030', { a: '3889108265204450030' }],
    ['input.a in [1, 2.5] && input.b[input.a - 1.5] == "y" && !(3 in [])', { a: 2.5, b: ['x', 'y'] }],
    ['input.a == input.b && input.a != input.c', { a: { k: [1] }, b: { k: [1] }, c: { k: [2] } }],
    ['input.a == null && input.b != null && null != input.b && has(input.a)', { a: null, b: 1 }],
    ['input.a in ["x", null] && !(input.b in ["x", null]) && !(null in [input.b])', { a: null, b: 'y' }],
    ['input.a == input.b && !(input.a != null && input.a == "big")', { a: null, b: null }],
    ['input.a < input.b && false < true', { a: '100', b: '200' }],
    ['!has(input.a) && !has(input.constructor) && has(input["b-c"]) && "b-c" in input', { 'b-c': 1 }],
    ['!(has(input.a) && input.a > 1) && (input.a > 1 || true)', {}],
    ['input.a < "2024-10-01" && input.a.startsWith("2024") && size(input.b) == 2', { a: '2024-09-30', b: 'a😀' }],
    ['skipped.passed && !skipped.done && (skipped.passed || output.passed.ok)', {}],
    ['has(output.done) && has(output.done.ok) && !has(output.passed) && !("open" in output)', {}],
  ]) {
    t.equal(evaluate(when, input), true, when)
    t.equal(evaluate(`!(${when})`, input), false, `not ${when}`)
  }
})

t.test('a condition that has no value says why', async (t) => {
  for (const [when, input, message] of [
    ['input.a > 100', { a: '499.99' }, 'input.a is the text "499.99" and a value is the number 100; convert'],
    ['input.a == 100', { a: '100' }, 'input.a is the text "100"'],
    ['input.a != true', { a: 'true' }, 'input.a is the text "true"'],
    ['input.a in [1, 2]', { a: '1' }, 'in needs two values of one type'],
    ['input.a == [1]', { a: ['1'] }, 'differ in type'],
    ['input.a > input.b', { a: '100', b: '99' }, 'convert both with double()'],
    ['input.a > input.b', { a: '1,000.00', b: '200' }, 'only one is written as a number'],
    ['double(input.a + input.b) > 100', { a: '4.99', b: '500' }, 'convert each with double()'],
    ['"100" < input.a', { a: '99 EUR' }, 'only one is written as a number'],
    ['input.a > 100', { a: null }, 'input.a is null'],
    ['input.a == true', { a: null }, 'input.a is null and a value is true; test for null first'],
    ['input.a != "big"', { a: null }, 'input.a is null'],
    ['input.a in ["x"]', { a: null }, 'input.a is null'],
    ['input.a == input.b', { a: 1, b: null }, 'input.b is null'],
    ['input.a == [1]', { a: [null] }, 'differ in type'],
    ['input.a.b[0] > 100', { a: {} }, 'input.a has no key "b"'],
    ['input.a[1] > 100', { a: [1] }, 'input.a has no item at the index 1'],
    ['input.a[0.5] > 100', { a: [1] }, 'no item at the index 0.5'],
    ['input.a > 1 && true', {}, 'input has no key "a"'],
    ['has(input.a.b)', { a: 'text' }, 'needs a map'],
    ['input.a', { a: 1 }, 'a condition needs true or false, but input.a is the number 1'],
    ['1 / input.a > 0', { a: 0 }, 'divides by zero'],
    ['1.5 % input.a > 0', { a: 0 }, 'divides by zero'],
    ...['', ' 1', '0b11', '1,000', 'NaN', 'Infinity'].flatMap((a) => [
      ['int(input.a) > 100', { a }, 'which is not a number'],
      ['double(input.a) > 100', { a }, 'which is not a number'],
    ]),
    ['int(input.a) > 100', { a: '100.5' }, 'not written as a whole number'],
    ['int(input.a) > 100', { a: '9223372036854775808' }, 'does not fit in 64 bits'],
    ['int(input.a) > 100', { a: 1e30 }, 'too large to be exact'],
    ['input.a == 3889108265204450030', { a: Number('3889108265204450030') }, 'too large to be exact'],
    ['input.a * input.a * input.a > 1', { a: 1e300 }, 'too large'],
    ['output.passed.ok', {}, '"passed" was skipped, so it has no output; test for that with has(output.passed)'],
    ['skipped.open', {}, 'not yet known whether "open" will be skipped'],
  ])
    t.throws(() => evaluate(when, input), { code: 'INVALID', message }, `${when} for ${JSON.stringify(input)}`)
})

t.test('an upgrade changes no computed name', async (t) => {
  const numbers = fc.oneof(fc.integer(), fc.maxSafeInteger(), fc.double({ noNaN: true, min: -1e30, max: 1e30 }))
  const terms = ['a', 'a / 10', 'a % 16', 'a * b', 'a - b', 'a / b', '-a', 'a * 0.1', 'int(a / b) + 1', '5.0 / 2.0']
  let compared = 0
  for (const [a, b] of fc.sample(fc.tuple(numbers, numbers), { seed: 1, numRuns: 200 })) {
    for (const term of terms) {
      const formula = formulaOf(`"n-" + string(${term.replace(/\b[ab]\b/g, 'input.$&')})`, 'string')
      const [before, after] = [1, 2].map((version) => {
        try {
          return formula(factsOf({ a, b }, version))
        } catch (error) {
          return error
        }
      })
      if (before instanceof Error || /too large|by zero/.test(after.message)) continue
      compared++
      if (before !== after) t.equal(after, before, `${term} for ${a} and ${b}`)
    }
  }
  t.ok(compared > 1000, `${compared} names were compared`)
  t.throws(() => formulaOf('string(int(input.a))', 'string')(factsOf({ a: '' })), /not a number/)
  t.throws(() => formulaOf('string(input.a * input.a)', 'string')(factsOf({ a: 2 ** 40 })), /64 bits/)
})

t.test('whatever an expression and its input are, it has a value or gets INVALID', async (t) => {
  const leaf = fc.constantFrom('input.a', 'input.b', 'input', '0', '2u', '0.5', '1e308', '"1"', 'true', 'null', '[]')
  const operator = fc.constantFrom(...'+ - * / % < >= == != in && ||'.split(' '))
  const wrapper = fc.constantFrom(
    ...'!@ -@ int(@) double(@) string(@) size(@) has(@.a) [@] @.a @.contains("")'.split(' '),
  )
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc.tuple(tie('tree'), operator, tie('tree')).map((parts) => `(${parts.join(' ')})`),
      fc.tuple(wrapper, tie('tree')).map(([text, inner]) => text.replace('@', `(${inner})`)),
      fc.tuple(tie('tree'), tie('tree')).map(([owner, key]) => `(${owner})[${key}]`),
    ),
  }))
  const inputs = fc.record({ a: fc.jsonValue({ maxDepth: 1 }), b: fc.jsonValue({ maxDepth: 1 }) })
  const outcomes = new Set()
  for (const [text, input] of fc.sample(fc.tuple(tree, inputs), { seed: 1, numRuns: 3000 })) {
    for (const type of ['boolean', 'string']) {
      try {
        outcomes.add(typeof formulaOf(text, type)(factsOf(input)))
      } catch (error) {
        outcomes.add(error.code === 'INVALID' ? error.code : `${text}: ${error.message}`)
      }
    }
  }
  t.same([...outcomes].sort(), ['INVALID', 'boolean', 'string'])
})

t.test('an evaluation is bounded, whichever operation makes it long', async (t) => {
  const input = { list: Array(120_000).fill(0), text: 'a'.repeat(200_000), part: `${'a'.repeat(500)}b` }
  t.equal(evaluate('1 in input.list || 2 in input.list || input.text.contains("needle")', input), false)
  for (const when of [
    Array(50).fill('1 in input.list').join('||'),
    `${Array(5).fill('1 in input.list').join('||')} || true`,
    `size(${Array(16).fill('input.list').join('+')}) > 0`,
    'input.text.contains(input.part)',
  ])
    t.throws(
      () => evaluate(when, input),
      { code: 'INVALID', message: 'takes more than 500000 steps' },
      when.slice(0, 40),
    )
})
