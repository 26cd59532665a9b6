// Times the whole `petrel check` process against a Spin verifier without reductions, on the same net.
// Usage: node bench/checker.js [FILE.pnml]. The default is Kanban with five cards a cell. ROUNDS sets the rounds.
import { spawnSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { PETREL } from '#chaos/process/child.js'
import { readModelFile } from '#src/cli/model-file.js'
import { kanbanPnml } from './checker/kanban.js'
import { toPromela } from './checker/promela.js'
import { median } from './support/figures.js'

const ROUNDS = Number(process.env.ROUNDS ?? 3)
const GNU_TIME = '/usr/bin/time'

const folder = mkdtempSync(join(tmpdir(), 'petrel-bench-'))
const isInstalled = (program, flag) => spawnSync(program, [flag]).status === 0
const hasTime = isInstalled(GNU_TIME, '--version')

function run([program, ...args], statuses = [0]) {
  const options = { cwd: folder, encoding: 'utf8', maxBuffer: 2 ** 28, timeout: 600_000 }
  const { status, stdout, stderr, error } = spawnSync(program, args, options)
  if (!statuses.includes(status)) throw new Error(`${program} failed: ${error?.message ?? stderr + stdout}`)
  return stdout
}

function measure(command, statuses) {
  const usage = join(folder, 'usage')
  const began = performance.now()
  const stdout = run(hasTime ? [GNU_TIME, '-q', '-o', usage, '-f', '%U %S %M', ...command] : command, statuses)
  const seconds = (performance.now() - began) / 1000
  const [user, system, kilobytes] = hasTime ? readFileSync(usage, 'utf8').split(' ').map(Number) : []
  return { stdout, seconds, cpu: user + system, megabytes: (kilobytes * 1024) / 1e6 }
}

/**
 * Builds the verifier and returns its command. Spin is told the number of states, so that it never has to resize a
 * table.
 */
function buildVerifier(net, { states, maxTokens }) {
  writeFileSync(join(folder, 'net.pml'), toPromela(net, maxTokens))
  // -o2 keeps variables that are written and never read, as they are part of a marking.
  run(['spin', '-o2', '-a', 'net.pml'])
  const vector = `-DVECTORSZ=${Math.max(1024, 4 * net.places.length + 64)}`
  run(['gcc', '-O2', '-DNOREDUCE', '-DSAFETY', '-DNOFAIR', vector, '-w', '-o', 'pan', 'pan.c'])
  // -E goes on past dead markings, as petrel does. The first run finds how deep a stack the search needs.
  const command = [join(folder, 'pan'), '-E', '-n', `-w${Math.ceil(Math.log2(states)) + 1}`]
  const [, depth] = /depth reached (\d+)/.exec(run([...command, `-m${states + 10}`]))
  return [...command, `-m${Number(depth) + 10}`]
}

const medianOf = (samples, key) => median(samples.map((sample) => sample[key]))

function summary(samples, states) {
  const seconds = medianOf(samples, 'seconds')
  const all = samples.map((sample) => sample.seconds.toFixed(2)).join(', ')
  const peak = Math.max(...samples.map(({ megabytes }) => megabytes))
  const usage = hasTime ? `, CPU ${medianOf(samples, 'cpu').toFixed(2)} s, peak ${peak.toFixed(0)} MB` : ''
  return `${seconds.toFixed(2)} s (${all}), ${Math.round(states / seconds)} states/s${usage}`
}

try {
  const file = process.argv[2] ? resolve(process.argv[2]) : join(folder, 'kanban.pnml')
  if (!process.argv[2]) writeFileSync(file, kanbanPnml(5))
  const { net } = await readModelFile(file)
  if (!net) throw new Error(`${file} is not a PNML net`)
  const check = [...PETREL, 'check', '--json', file]
  const answer = JSON.parse(run(check, [0, 1, 3]))
  if (!answer.complete) throw new Error(`the search of ${file} did not end: ${answer.stopped}`)
  const missing = Object.entries({ spin: '-V', gcc: '--version' }).find((tool) => !isInstalled(...tool))?.[0]
  const verifier = missing ? undefined : buildVerifier(net, answer)

  const samples = { petrel: [], spin: [] }
  for (let round = 0; round < ROUNDS; round++) {
    samples.petrel.push(measure(check, [0, 1]))
    if (!verifier) continue
    const sample = measure(verifier)
    const stored = Number(/(\S+) states, stored/.exec(sample.stdout)?.[1])
    if (stored !== answer.states) throw new Error(`spin stored ${stored} states, and petrel found ${answer.states}`)
    samples.spin.push(sample)
  }

  console.log(`${answer.name}: ${answer.states} states, ${answer.edges} edges`)
  console.log(`${ROUNDS} rounds, ${availableParallelism()} cores, Node ${process.version}; median (each round)`)
  if (!hasTime) console.log(`CPU time and peak memory are skipped: GNU time is not at ${GNU_TIME}`)
  console.log(`petrel: ${summary(samples.petrel, answer.states)}`)
  if (verifier) {
    const ratio = (key) => (medianOf(samples.spin, key) / medianOf(samples.petrel, key)).toFixed(2)
    console.log(`spin:   ${summary(samples.spin, answer.states)}`)
    console.log(`spin / petrel: ${ratio('seconds')}${hasTime ? ` (by CPU time ${ratio('cpu')})` : ''}`)
  } else console.log(`spin:   skipped, because ${missing} is not installed`)
} finally {
  rmSync(folder, { recursive: true, force: true })
}
