// Runs the tap files under the given paths, and ends with a count of tests.
// Each runs on plain Node: tap's own runner would put its loaders into every node process that a test starts.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, statSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { dirname, join } from 'node:path'
import { Parser } from 'tap-parser'

/** In seconds. A run that was asked to be longer has none. */
const timeLimitOf = (name) =>
  process.env.SEEDS || process.env.KILLS || process.env.NAMES ? 0 : name.includes('test/drills/') ? 900 : 480
/** A test ends before V8's costlier optimizations pay off, and other tests need the cores that V8's threads would use. */
const V8_FLAGS = ['--no-turbo-inlining', '--single-threaded-gc', '--min-semi-space-size=16']
const counts = { passed: 0, failed: 0, skipped: 0 }

const startsProcesses = (file) => /test\/(real|browser|drills)\//.test(file)

/** This file registers a tracer for its whole process. */
const needsOwnProcess = (file) => startsProcesses(file) || file.endsWith('client/tracing.test.js')

/**
 * Maps a name to the files that run in one process. The files of a folder share a process, because loading and compiling
 * Petrel takes longer than most of them do. The largest folders come first, so that the cores finish together.
 */
function inProcesses(files) {
  const byName = new Map()
  for (const file of files) {
    const name = needsOwnProcess(file) ? file : dirname(file)
    byName.set(name, [...(byName.get(name) ?? []), file])
  }
  return [...byName].sort(([, a], [, b]) => b.length - a.length)
}

function testFilesIn(path) {
  if (!statSync(path).isDirectory()) return [path]
  return readdirSync(path, { recursive: true })
    .filter((name) => name.endsWith('.test.js'))
    .map((name) => join(path, name))
    .sort()
}

async function runProcess(name, files) {
  const began = performance.now()
  const env = { TAP_TIMEOUT: `${timeLimitOf(name)}`, ...process.env }
  const args = startsProcesses(name) ? files : [...V8_FLAGS, join(import.meta.dirname, 'import-tests.js'), ...files]
  const child = spawn(process.execPath, args, {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  const parser = child.stdout.pipe(new Parser())
  let transcript = ''
  let failures = 0
  parser.on('line', (line) => (transcript += line))
  parser.on('assert', ({ ok, skip, name: title }) => {
    if (skip) console.log(`skip  ${title}: ${skip}`)
    if (ok) counts[skip ? 'skipped' : 'passed']++
    else failures++
  })
  const [[status]] = await Promise.all([once(child, 'close'), once(parser, 'complete')])
  // A process that dies outside any test counts as one failure.
  if (status !== 0) failures ||= 1
  counts.failed += failures
  const seconds = ((performance.now() - began) / 1000).toFixed(0)
  console.log(
    failures === 0 ? `ok    ${name} (${seconds} s)` : `FAIL  ${name}\n${transcript.replace(/^\s*ok \d+.*\n/gm, '')}`,
  )
}

async function runAll(files, lanes) {
  const left = inProcesses(files)
  const lane = async () => {
    while (left.length > 0) await runProcess(...left.shift())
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
