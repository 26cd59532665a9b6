// Runs the tap files under the given paths, and ends with a count of tests.
// Each runs on plain Node: tap's own runner would put its loaders into every node process that a test starts.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, statSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { Parser } from 'tap-parser'

/** In seconds. A run that was asked to be longer has none. */
const timeLimitOf = (file) =>
  process.env.SEEDS || process.env.KILLS || process.env.NAMES ? 0 : file.includes('test/drills/') ? 900 : 240
/** A test ends before V8's costlier optimizations pay off, and other tests need the cores that V8's threads would use. */
const V8_FLAGS = ['--no-turbo-inlining', '--single-threaded-gc', '--min-semi-space-size=16']
const counts = { passed: 0, failed: 0, skipped: 0 }

const startsProcesses = (file) => /test\/(real|browser|drills)\//.test(file)

function testFilesIn(path) {
  if (!statSync(path).isDirectory()) return [path]
  return readdirSync(path, { recursive: true })
    .filter((name) => name.endsWith('.test.js'))
    .map((name) => join(path, name))
    .sort()
}

async function runFile(file) {
  const began = performance.now()
  const env = { TAP_TIMEOUT: `${timeLimitOf(file)}`, ...process.env }
  const child = spawn(process.execPath, [...(startsProcesses(file) ? [] : V8_FLAGS), file], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  const parser = child.stdout.pipe(new Parser())
  let transcript = ''
  let failures = 0
  parser.on('line', (line) => (transcript += line))
  parser.on('assert', ({ ok, skip, name }) => {
    if (skip) console.log(`skip  ${name}: ${skip}`)
    if (ok) counts[skip ? 'skipped' : 'passed']++
    else failures++
  })
  const [[status]] = await Promise.all([once(child, 'close'), once(parser, 'complete')])
  // A file that dies outside any test counts as one failure.
  if (status !== 0) failures ||= 1
  counts.failed += failures
  const seconds = ((performance.now() - began) / 1000).toFixed(0)
  console.log(
    failures === 0 ? `ok    ${file} (${seconds} s)` : `FAIL  ${file}\n${transcript.replace(/^\s*ok \d+.*\n/gm, '')}`,
  )
}

async function runAll(files, lanes) {
  const lane = async () => {
    while (files.length > 0) await runFile(files.shift())
  }
  await Promise.all(Array.from({ length: lanes }, lane))
}

const asked = process.argv.slice(2).flatMap(testFilesIn)
// The drills take minutes, so they run only when they are asked for.
const files = asked.length > 0 ? asked : testFilesIn('test').filter((file) => !file.includes('test/drills/'))
// Each of these starts a cluster of processes, so few run at once, and none beside the tests that keep a core busy.
const real = files.filter(startsProcesses)
await runAll(
  files.filter((file) => !real.includes(file)),
  availableParallelism(),
)
await runAll(real, 2)

console.log(`${counts.passed} passed, ${counts.failed} failed${counts.skipped ? `, ${counts.skipped} skipped` : ''}`)
process.exitCode = counts.failed === 0 && counts.passed > 0 ? 0 : 1
