import assert from 'node:assert/strict'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import {
  and,
  atLeast,
  atMost,
  constant,
  equal,
  holds,
  not,
  or,
  plus,
  times,
  variable,
} from '#src/petri/proof/formula.js'
import { Solver } from '#src/petri/proof/solver.js'
import { Work } from '#src/petri/proof/work.js'
import { approximateCondition } from '#src/spec/check/proof/linear-guard.js'
import { compileDefinition } from '#src/spec/definition.js'
import { forSeeds } from '../support/random-protocol.js'

const RANGE = [-2n, -1n, 0n, 1n, 2n, 3n]
const POINTS = RANGE.flatMap((x) => RANGE.flatMap((y) => RANGE.map((z) => [x, y, z])))

function randomFormula(prng, depth) {
  if (depth > 0 && prng.chance(0.8)) {
    const parts = Array.from({ length: prng.pick([2, 3]) }, () => randomFormula(prng, depth - 1))
    return prng.pick([and, and, or, (some) => not(or(some))])(parts)
  }
  const factors = [0, 1, 2].map(() => prng.pick([0n, 0n, 1n, -1n, 2n, -3n, 4n]))
  const sum = factors.reduce((linear, factor, at) => plus(linear, variable(at), factor), constant(0))
  return prng.pick([atMost, atLeast, equal])(sum, constant(prng.pick([-3, -1, 0, 1, 2, 5])))
}

t.test('the solver agrees with trying every point, over several questions to one solver', async (t) => {
  const answers = new Set()
  forSeeds(150, (seed) => {
    const [prng, solver] = [new Prng(seed), new Solver(new Work(Infinity))]
    const variables = [0, 1, 2].map(() => variable(solver.addVariable()))
    const required = variables.flatMap((one) => [atLeast(one, constant(-2)), atMost(one, constant(3))])
    solver.require(and(required))
    for (let question = 0; question < 8; question++) {
      const formulas = [randomFormula(prng, 3), randomFormula(prng, 1)]
      if (question % 4 === 3) solver.require(required[required.push(randomFormula(prng, 1)) - 1])
      const [whole, answer] = [and([...required, ...formulas]), solver.solve(formulas)]
      assert.equal(answer, POINTS.some((point) => holds(whole, point)) ? 'possible' : 'impossible')
      const values = [0, 1, 2].map((index) => solver.valueOf(index))
      if (answer === 'possible') assert.ok(holds(whole, values))
      answers.add(answer)
    }
  })
  t.equal(answers.size, 2)
})

t.test('the solver is exact beyond floating point, and says so when its work is spent', async (t) => {
  const solve = (work, formulaOf) => {
    const solver = new Solver(new Work(work))
    return solver.solve([formulaOf(variable(solver.addVariable()), variable(solver.addVariable()))])
  }
  const huge = 10n ** 30n
  const nearlyEqual = (x, y) => and([equal(times(x, huge + 1n), times(y, huge)), equal(x, y), atLeast(x, constant(1))])
  t.equal(solve(Infinity, nearlyEqual), 'impossible')
  t.equal(solve(10, nearlyEqual), 'unknown')
})

t.test("a condition's formulas enclose what CEL computes, even where a part fails", async (t) => {
  const places = ['x', 'y', 'z.red']
  const params = { n: 2, on: true, mode: 'a' }
  const resolve = (table, name) => {
    if (table === 'tokens') return variable(places.indexOf(name))
    return typeof params[name] === 'number' ? constant(params[name]) : params[name]
  }
  let exact = 0
  forSeeds(250, (seed) => {
    const prng = new Prng(seed)
    const leaves = ['tokens.x', 'tokens["y"]', 'tokens.z.red', 'params.n', '1', '3', '4611686018427387904']
    const number = (depth) =>
      depth === 0 || prng.chance(0.4)
        ? prng.pick(leaves)
        : `${prng.pick(['', '', '-'])}(${number(depth - 1)} ${prng.pick([...'+++--**/%'])} ${number(depth - 1)})`
    const condition = (depth) =>
      prng.pick([
        () => `${number(2)} ${prng.pick(['==', '!=', '<', '<=', '>', '>='])} ${number(1)}`,
        () =>
          prng.pick([
            `${number(0)} in [${prng.pick(['tokens.x', '4 / tokens.y'])}, 2]`,
            'params.on',
            'params.mode != "a"',
          ]),
        ...(depth === 0
          ? []
          : [
              () => `(${condition(depth - 1)}) ${prng.pick(['&&', '||'])} (${condition(depth - 1)})`,
              () => `!(${condition(depth - 1)})`,
              () => `(${condition(0)}) ? (${condition(depth - 1)}) : (${condition(0)})`,
            ]),
      ])()
    const text = `(${condition(2)}) || tokens.x > 2`
    const definition = { protocol: 'p', params, places: { x: 0, y: 0, z: { red: 0 } }, final: text }
    const { final } = compileDefinition(JSON.stringify(definition))
    const { may, must } = approximateCondition(text, resolve, Infinity)
    for (const point of prng.some(POINTS).slice(0, 20)) {
      const isTrue = final.holds(point.map(Number))
      assert.ok(isTrue ? holds(may, point) : !holds(must, point), `${text} at ${point}`)
    }
    if (POINTS.every((point) => holds(may, point) === holds(must, point))) exact++
  })
  t.ok(exact > 40, 'a linear condition loses nothing')
})

t.test('a solver gives up once its equations would take more memory than its work allows', async (t) => {
  const solver = new Solver(new Work(1_000_000))
  const free = Array.from({ length: 200 }, () => solver.addVariable())
  const sum = solver.addVariable(new Map(free.map((index) => [index, 1n])))
  const limits = free.map((index) => atMost(plus(variable(sum), variable(index)), constant(9)))
  t.equal(solver.solve(limits), 'unknown')
  t.ok(solver.simplex.termCount < 13_000)
})
