import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { readModelFile } from '#src/cli/model-file.js'
import { checkNet } from '#src/spec/check/check.js'
import { NETS, readTable, skip } from '../support/known-nets.js'
import { petrelFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

t.test('nets with known answers', { skip }, async (t) => {
  const extras = new Map(readTable('extra.tsv').map((row) => [row.file, row]))
  for (const row of readTable('expected.tsv')) {
    const reading = readModelFile(join(NETS, row.file))
    if (row.outcome === 'refuse') {
      await t.rejects(reading, /colou?r/i, row.file)
      continue
    }
    const report = checkNet((await reading).net, { states: 5_000_000 })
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

t.test('petrel check reports, and exits by what it found', async (t) => {
  const check = (...args) => petrelFor(t)('check', ...args).result()
  const file = join(await temporaryFolder(t), 'p.yaml')
  await writeFile(file, 'protocol: p\nplaces: { a: 1 }\nactions:\n  "eat\\e[2J": { take: a }\n')
  const found = await check(file)
  t.match(found, { status: 1, stdout: /deadlock\n +1\. eat\\u001b\[2J starts +a 1 → 0.*needs 1 in "a"/s })
  const clean = await check('examples/deploys.yaml', '--json', '--param', 'parallel=5')
  t.equal(clean.status, 0)
  t.match(JSON.parse(clean.stdout), { states: 7, maxTokens: 5, deadlock: false, bounded: true, complete: true })
  t.match(await check('examples/lecture.yaml', '--max-states', '3'), { status: 3, stdout: /stopped at --max-states/ })
  t.match(await check(`${file}x`), { status: 2, stderr: /no such file/ })
  t.match(await check(file, '--max-states', '0'), { status: 2, stderr: /whole number/ })
})
