import type { AdminCalls } from './admin-calls.js'
import type { SimCluster } from './cluster.js'

const BACKOFF_MS = { first: 100, max: 2000 }

/** Replaces each node that stops because of damage, using the same admin calls as the real watchdog. */
export class SimWatchdog {
  /** The names of the nodes that still have to be replaced. */
  readonly replacing = new Set<string>()
  replacements = 0

  constructor(
    private readonly cluster: SimCluster,
    private readonly adminCalls: AdminCalls,
  ) {
    cluster.on('ended', ({ name, verdict }) => {
      if (verdict === 'damaged') this.replace(name).catch((error: unknown) => cluster.eventLoop.fail(error))
    })
  }

  private async replace(name: string): Promise<void> {
    const { cluster, adminCalls } = this
    this.replacing.add(name)
    for (let waitMs = BACKOFF_MS.first; this.replacing.has(name); waitMs = Math.min(2 * waitMs, BACKOFF_MS.max)) {
      await cluster.eventLoop.sleep(waitMs)
      await adminCalls.run(`replace ${name}`, async (admin) => {
        const view = await admin.members()
        const old = view.members.find(({ id, state }) => id === name && state !== 'leaving')
        if (old) {
          const found = await adminCalls.admit(admin, view, name, old.memberId)
          this.replacements++
          found()
        }
        this.replacing.delete(name)
      })
    }
  }
}
