// Runs tap, and ends with a count of tests. A file that dies outside any test counts as one failure.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Parser } from 'tap-parser'

const counts = { passed: 0, failed: 0, skipped: 0 }
const parser = new Parser()

parser.on('child', (file) => {
  const failedBefore = counts.failed
  let transcript = ''
  file.on('line', (line) => (transcript += line))
  file.on('assert', ({ ok, skip, name }) => {
    counts[skip ? 'skipped' : ok ? 'passed' : 'failed']++
    if (skip) console.log(`skip  ${name}: ${skip}`)
  })
  parser.once('assert', ({ ok, name }) => {
    console.log(`${ok ? 'ok  ' : 'FAIL'}  ${name}`)
    if (ok) return
    console.log(transcript.replace(/^\s*ok \d+.*\n/gm, ''))
    if (counts.failed === failedBefore) counts.failed++
  })
})

const args = ['node_modules/tap/dist/esm/run.mjs', '--reporter=tap', ...process.argv.slice(2)]
const tap = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] })
tap.stdout.pipe(parser)
const [status] = await once(tap, 'close')
if (status !== 0 && counts.failed === 0) counts.failed++

console.log(`${counts.passed} passed, ${counts.failed} failed${counts.skipped ? `, ${counts.skipped} skipped` : ''}`)
process.exitCode = counts.failed === 0 && counts.passed > 0 ? 0 : 1
