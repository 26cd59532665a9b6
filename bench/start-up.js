// Measures what a short-lived process pays to take one lock, beside a Node that does nothing, on three real nodes.
import { spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { hardware, median, printTable, rounded, spread } from './support/figures.js'

const ROUNDS = Number(process.env.ROUNDS ?? 30)
/** The first rounds warm up the nodes and the file cache, and are not counted. */
const WARM_UP_ROUNDS = 3
/** Linux reports processor time in hundredths of a second. */
const MS_PER_TICK = 10

const TAKE_A_LOCK = "connect().then((client) => client.lock('a').run(() => undefined).then(() => client.close()))"

const project = mkdtempSync(join(tmpdir(), 'petrel-start-up-'))
mkdirSync(join(project, 'node_modules'))
symlinkSync(resolve('.'), join(project, 'node_modules/petrel'))
symlinkSync(resolve('clients/js'), join(project, 'node_modules/petrel-client'))

function program(file, source) {
  writeFileSync(join(project, file), source)
  return [process.execPath, file]
}

const COMMANDS = {
  'bare Node': program('bare.cjs', ''),
  'petrel-client, import': program('a.mjs', `import { connect } from 'petrel-client'\n${TAKE_A_LOCK}`),
  'petrel-client, require': program('b.cjs', `const { connect } = require('petrel-client')\n${TAKE_A_LOCK}`),
  'petrel, import': program('c.mjs', `import { connect } from 'petrel'\n${TAKE_A_LOCK}`),
  'petrel exec': [...PETREL, 'exec', '--lock', 'a', '--', 'true'],
  // These two have none of Petrel's code. They show what the renewal thread and the guard of `exec` cost at the least.
  'an empty thread': program('thread.cjs', "new (require('node:worker_threads').Worker)('./bare.cjs')"),
  'a second Node with an empty thread': program(
    'guard.cjs',
    "require('node:child_process').spawn(process.execPath, ['thread.cjs'])",
  ),
}

/** Returns the processor time of this process's children that have ended, with their threads and their own children. */
function cpuMsOfChildren() {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1).split(' ')
  return (Number(fields[13]) + Number(fields[14])) * MS_PER_TICK
}

function measure([command, ...args], endpoints) {
  // Variables such as NODE_EXTRA_CA_CERTS slow down every start of Node, which would flatter the ratios.
  const env = { PATH: process.env.PATH, PETREL_ENDPOINTS: endpoints.join() }
  const [cpuBefore, began] = [cpuMsOfChildren(), performance.now()]
  const { status } = spawnSync(command, args, { cwd: project, env, stdio: 'inherit', timeout: 30_000 })
  if (status !== 0) throw new Error(`${args.join(' ')} exited with ${status}`)
  return { ms: performance.now() - began, cpuMs: cpuMsOfChildren() - cpuBefore }
}

const cluster = await ProcessCluster.start()
const samples = Object.values(COMMANDS).map(() => [])
try {
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    for (const [at, command] of Object.values(COMMANDS).entries()) {
      const sample = measure(command, cluster.endpoints)
      if (round >= 0) samples[at].push(sample)
    }
  }
} finally {
  await cluster.destroy()
  rmSync(project, { recursive: true })
}

const meanCpuMs = (runs) => runs.reduce((total, { cpuMs }) => total + cpuMs, 0) / runs.length
const elapsed = (runs) => runs.map(({ ms }) => ms)
const [bare] = samples
console.log(`${hardware()}; ${ROUNDS} rounds`)
printTable([
  ['program', 'elapsed ms', 'times bare Node', 'CPU ms', 'CPU ms above bare Node'],
  ...Object.keys(COMMANDS).map((name, at) => [
    name,
    spread(elapsed(samples[at])),
    rounded(median(elapsed(samples[at])) / median(elapsed(bare))),
    rounded(meanCpuMs(samples[at])),
    rounded(meanCpuMs(samples[at]) - meanCpuMs(bare)),
  ]),
])
