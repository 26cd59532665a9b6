import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { readModelFile } from '#src/cli/model-file.js'
import { NETS, readTable, skip } from '../support/known-nets.js'
import { petrelFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

t.test('nets with known answers', { skip }, async (t) => {
  const extras = new Map(readTable('extra.tsv').map((row) => [row.file, row]))
  for (const row of readTable('expected.tsv')) {
    if (row.outcome === 'refuse') {
      await t.rejects(readModelFile(join(NETS, row.file)), /colou?r/i, row.file)
      continue
    }
    const report = JSON.parse((await petrelFor(t)('check', join(NETS, row.file), '--json').result()).stdout)
    const found = { ...report, max_in_place: report.maxTokens, outcome: report.bounded === false ? 'unbounded' : 'ok' }
    found.dead_transitions = report.findings.filter(({ kind }) => kind === 'dead-action').length
    const known = { ...extras.get(row.file), ...row }
    const keys = Object.keys(known).filter((key) => key in found && known[key] !== '-' && key !== 'source')
    t.same(
      keys.map((key) => `${key} ${found[key]}`),
      keys.map((key) => `${key} ${known[key]}`),
      row.file,
    )
  }
})

t.test('large nets get the verdicts of the contest', { skip }, async (t) => {
  for (const { file, deadlock } of readTable('large/expected.tsv')) {
    const { status, stdout } = await petrelFor(t)('check', join(NETS, 'large', file), '--json').result()
    const { deadlock: found, proved } = JSON.parse(stdout)
    t.same([status, found, proved], deadlock === 'true' ? [1, true, []] : [0, false, ['deadlock']], file)
  }
})

t.test('petrel check reports, and exits by what it found', async (t) => {
  const check = (...args) => petrelFor(t)('check', ...args).result()
  const file = join(await temporaryFolder(t), 'p.yaml')
  await writeFile(file, 'protocol: p\nplaces: { a: 1 }\nactions:\n  "eat\\e[2J": { take: a }\n')
  const found = await check(file)
  t.match(found, { status: 1, stdout: /deadlock\n +1\. eat\\u001b\[2J starts +a 1 → 0.*needs 1 in "a"/s })
  const clean = await check('examples/deploys.yaml', '--json', '--param', 'parallel=5')
  t.equal(clean.status, 0)
  t.match(JSON.parse(clean.stdout), { states: 7, maxTokens: 5, deadlock: false, bounded: true, complete: true })
  t.match(await check('examples/lecture.yaml', '--max-states', '3'), { status: 0, stdout: /clean, by a proof/ })
  t.match(await check('examples/deploys.yaml', '--for-all', 'parallel'), {
    status: 0,
    stdout: /proved for every value/,
  })
  t.match(await check('examples/deploys.yaml', '--for-all', 'paralel'), {
    status: 2,
    stderr: /did you mean "parallel"/,
  })
  const pool = (invariant) =>
    writeFile(
      file,
      `protocol: p\nparams: { n: 9 }\nplaces: { a: n }\nactions: { use: { hold: a } }\ninvariants: ${invariant}`,
    )
  await pool('running.use < 3')
  t.match(await check(file, '--for-all', 'n'), { status: 1, stdout: /3\. use starts.*1 finding with n = 3/s })
  await pool('running.use * tokens.a <= params.n * params.n')
  t.match(await check(file, '--for-all', 'n'), { status: 3, stdout: /no proof for every value/ })
  t.match(await check(file, '--max-states', '3'), { status: 3, stdout: /stopped at --max-states/ })
  const shop = ['examples/shop/order.yaml', 'examples/shop/invoice.yaml']
  t.match(await check(...shop), { status: 0, stdout: /^order: .*\nclean\ninvoice: .*\nclean\n$/s })
  t.match(await check(...shop, file), { status: 2, stderr: /only workflows can be checked together/ })
  t.match(await check(`${file}x`), { status: 2, stderr: /no such file/ })
  t.match(await check(file, '--max-states', '0'), { status: 2, stderr: /whole number/ })
})
