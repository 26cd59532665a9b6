import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { open, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { type LocalClusterOptions, type LocalNode, prepareLocalCluster } from '../server/local-cluster.js'
import { printable } from '../wire/errors.js'
import { stopSignal } from './options.js'
import { complain } from './output.js'
import { statusOf } from './status.js'

const MAIN = fileURLToPath(new URL('./main.js', import.meta.url))
const POLL_MS = 50
/** How long `ready` waits for a slow node once the others have a leader. */
const STRAGGLER_MS = 5000
const STOP_GRACE_MS = 5000

interface Running {
  node: LocalNode
  child: ChildProcess
  exited: Promise<unknown>
}

const isAlive = ({ child }: Running): boolean => child.exitCode === null && child.signalCode === null

export async function up(options: LocalClusterOptions): Promise<void> {
  const nodes = await prepareLocalCluster(options)
  const stop = stopSignal()
  const running: Running[] = []
  try {
    for (const node of nodes) {
      if (existsSync(node.configFile)) running.push(await start(node, stop))
      else complain(`${node.name} is left out: ${node.configFile} is missing`)
    }
    const leader = await awaitLeader(running, nodes.length, stop)
    if (leader !== undefined) {
      console.log(`ready: ${leader} leads; PETREL_ENDPOINTS=${nodes.map(({ endpoint }) => endpoint).join(',')}`)
    }
    // Signal handlers do not keep a process alive, and this one stays even if every node dies.
    const keepAlive = setInterval(() => undefined, 2 ** 30)
    if (!stop.aborted) await once(stop, 'abort')
    clearInterval(keepAlive)
  } finally {
    await Promise.all(running.map(stopNode))
  }
}

async function start(node: LocalNode, stop: AbortSignal): Promise<Running> {
  const logFile = join(node.folder, 'node.log')
  const log = await open(logFile, 'a')
  const child = spawn(process.execPath, [MAIN, 'serve', '--config', node.configFile], {
    stdio: ['ignore', log.fd, log.fd],
  })
  const exited = once(child, 'exit').then(async ([code, signal]) => {
    if (stop.aborted) return
    const lastWords = code === 0 || signal ? undefined : await lastComplaint(logFile)
    complain(`${node.name} has stopped (${signal ?? `exit ${code}`})${lastWords ? `: ${lastWords}` : ''}`)
    complain(`to start it again${lastWords ? ' once that is put right' : ''}: petrel serve --config ${node.configFile}`)
  })
  await log.close()
  console.log(printable(`${node.name}: clients ${node.endpoint}, peers ${node.peer}, pid ${child.pid}, log ${logFile}`))
  return { node, child, exited }
}

async function lastComplaint(logFile: string): Promise<string | undefined> {
  const log = await readFile(logFile, 'utf8').catch(() => '')
  return /(?:^|\n)petrel: (.*)\n$/.exec(log.slice(-4096))?.[1]
}

/** Undefined if it is told to stop first. */
async function awaitLeader(running: Running[], members: number, stop: AbortSignal): Promise<string | undefined> {
  let ledSince = Infinity
  for (; !stop.aborted; await sleep(POLL_MS)) {
    const alive = running.filter(isAlive)
    if (alive.length <= members / 2) {
      await Promise.all(running.filter((node) => !isAlive(node)).map(({ exited }) => exited))
      throw new Error(`only ${alive.length} of ${members} nodes could start, which is no majority`)
    }
    const status = await statusOf(alive.map(({ node }) => node.endpoint)).catch(() => undefined)
    if (!status?.leader) continue
    ledSince = Math.min(ledSince, performance.now())
    const joined = status.nodes.filter(({ applied }) => applied !== null && applied > 0).length
    if (joined >= alive.length || performance.now() - ledSince > STRAGGLER_MS) return status.leader
  }
  return undefined
}

async function stopNode({ child }: Running): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return
  child.removeAllListeners('exit')
  const force = setTimeout(() => child.kill('SIGKILL'), STOP_GRACE_MS)
  child.kill('SIGTERM')
  await once(child, 'exit')
  clearTimeout(force)
}
