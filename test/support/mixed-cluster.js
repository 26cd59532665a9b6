// Three real nodes that the released program has founded, each of which can be restarted with either program.
import assert from 'node:assert/strict'
import { appendFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Child, eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { statusOf } from '#src/cli/commands/status.js'
import { configFileOf } from '#src/setup/layout.js'
import { untilHealthy } from './operator.js'
import { succeed } from './programs.js'
import { temporaryFolder } from './temporary.js'

export const NAMES = ['n1', 'n2', 'n3']

/** Small, so that every node writes many checkpoints, and one that stays away for a moment needs a snapshot. */
const CHECKPOINT_ENTRIES = 32
/** The drill chooses the leaders, so a busy host should not cause elections. */
const CONFIG = `checkpointEntries: ${CHECKPOINT_ENTRIES}\nelectionTimeout: 1s\n`
const PINO_ERROR_LEVEL = 50

export class MixedCluster {
  /** By name: the process that runs the node now. */
  running = new Map()
  /** Every process that has served. */
  #served = []

  constructor(dir, endpoints) {
    this.dir = dir
    this.endpoints = endpoints
  }

  /** `program` is the command that runs `petrel`. */
  static async found(t, program) {
    const port = await freePorts(NAMES.length)
    const endpoints = NAMES.map((_, at) => `127.0.0.1:${port + at}`)
    const cluster = new MixedCluster(await temporaryFolder(t), endpoints)
    t.teardown(() => Promise.all(cluster.#served.map((child) => child.stop('SIGKILL'))))
    await succeed([...program, 'init', '--insecure', '--dir', cluster.dir, ...endpoints])
    for (const name of NAMES) await appendFile(configFileOf(cluster.dir, name), CONFIG)
    await Promise.all(NAMES.map((name) => cluster.#serve(name, program)))
    await untilHealthy(endpoints, NAMES.length)
    return cluster
  }

  endpointOf(name) {
    return this.endpoints[NAMES.indexOf(name)]
  }

  dataFolderOf(name) {
    return join(this.dir, name, 'data')
  }

  serveCommand(name, program) {
    return [...program, 'serve', '--config', configFileOf(this.dir, name)]
  }

  async stop(name) {
    const child = this.running.get(name)
    this.running.delete(name)
    assert.equal(await child.stop('SIGTERM'), 0, `${name} did not stop cleanly: ${child.stderr}`)
  }

  /** Resolves when the node has caught up. */
  async start(name, program) {
    await this.#serve(name, program)
    await untilHealthy(this.endpoints, NAMES.length)
  }

  async restart(name, program) {
    await this.stop(name)
    await this.start(name, program)
  }

  /** Keeps the node away until the others have dropped the log that it needs, so the leader sends it a snapshot. */
  async restartFromSnapshot(name, program) {
    await this.stop(name)
    const goal = (await this.#highestApplied()) + 4 * CHECKPOINT_ENTRIES
    await eventually(async () => (await this.#highestApplied()) >= goal)
    await this.start(name, program)
    await this.running.get(name).prints(/installing a snapshot/)
  }

  /** Waits until all nodes answer from one index, and gives their status there. */
  async statusAtOneIndex() {
    return eventually(async () => {
      const { nodes } = await statusOf(this.endpoints)
      return nodes.every(({ applied }) => applied !== null && applied === nodes[0].applied) && nodes
    })
  }

  /** The lines in which any node has ever logged an error, a differing state, or a peer's message that it cannot read. */
  get alarms() {
    const lines = this.#served.flatMap(({ stdout }) => stdout.split('\n').slice(0, -1))
    return lines.filter(
      (line) => JSON.parse(line).level >= PINO_ERROR_LEVEL || /differ|bad snapshot|malformed/.test(line),
    )
  }

  async #serve(name, program) {
    const child = new Child(this.serveCommand(name, program))
    this.running.set(name, child)
    this.#served.push(child)
    await child.prints(/"serving"/)
  }

  async #highestApplied() {
    const { nodes } = await statusOf(this.endpoints)
    return Math.max(...nodes.map(({ applied }) => applied ?? 0))
  }
}
