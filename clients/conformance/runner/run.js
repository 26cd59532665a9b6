// Runs scenarios against one driver, on one cluster.
import { Reaper } from '#chaos/process/reaper.js'
import { Cluster } from './cluster.js'
import { Context } from './context.js'
import { Driver, DriverError } from './driver.js'

/** Scenarios spend most of their time waiting for leases to run out, so several run at once. */
const LANES = 6
const START_LIMIT_MS = 60_000

export class ConformanceRun {
  #reaper = new Reaper()
  #count = 0

  async start() {
    this.cluster = await Cluster.start(this.#reaper)
    this.token = (await this.cluster.call('POST /v1/tokens', { name: 'driver', scope: { kind: 'client' } })).secret
  }

  /** Calls `report` with `{ title, outcome, detail }` as each scenario ends. Returns what the driver wrote to stderr. */
  async test(command, scenarios, report) {
    const { cluster, token } = this
    // The endpoints are always set, so that no driver falls back to a cluster that its user has running.
    const PETREL_ENDPOINTS = cluster.nodes.map(({ endpoint }) => endpoint).join()
    const startDriver = (env) => new Driver(this.#reaper, command, { PETREL_ENDPOINTS, ...env })
    const driver = startDriver()
    try {
      const { features } = await this.#greet(driver)
      const setting = { cluster, token, driver, startDriver, features }
      const play = async (scenario) => report({ title: scenario.title, ...(await this.#play(scenario, setting)) })
      const shared = scenarios.filter(({ alone }) => !alone)
      const lane = async () => {
        while (shared.length > 0) await play(shared.shift())
      }
      await Promise.all(Array.from({ length: LANES }, lane))
      for (const scenario of scenarios.filter(({ alone }) => alone)) {
        await play(scenario)
        await this.cluster.heal()
      }
      return driver.stderr
    } finally {
      await driver.stop()
    }
  }

  close() {
    return this.#reaper.close()
  }

  async #greet(driver) {
    const timer = setTimeout(() => driver.stop(), START_LIMIT_MS)
    const hello = await driver
      .send('hello')
      .catch(({ message }) => Promise.reject(new DriverError(`no answer to hello: ${message}`)))
      .finally(() => clearTimeout(timer))
    if (!Array.isArray(hello?.features)) throw new DriverError('the result of hello must have the list "features"')
    return hello
  }

  async #play({ needs, play }, setting) {
    if (needs && !setting.features.includes(needs)) return { outcome: 'skip', detail: `the driver lacks "${needs}"` }
    const context = new Context(setting, `s${++this.#count}`)
    try {
      await play(context)
      return { outcome: 'ok' }
    } catch (error) {
      const [place] = /scenarios\/(?!checks)[\w-]+\.js:\d+/.exec(error.stack) ?? []
      return { outcome: 'FAIL', detail: [error.message.trim(), ...(place ? [`at ${place}`] : [])].join('\n') }
    } finally {
      await context.close()
    }
  }
}
