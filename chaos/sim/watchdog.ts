import type { SimCluster } from './cluster.js'
import type { Errands } from './errands.js'

const BACKOFF_MS = { first: 100, longest: 2000 }

/** Replaces each node that stops because of damage, using the same admin calls as the real watchdog. */
export class SimWatchdog {
  /** The names of the nodes that still have to be replaced. */
  readonly wards = new Set<string>()
  replacements = 0

  constructor(
    private readonly cluster: SimCluster,
    private readonly errands: Errands,
  ) {
    cluster.on('ended', ({ name, verdict }) => {
      if (verdict === 'damaged') this.replace(name).catch((error: unknown) => cluster.timeline.fail(error))
    })
  }

  private async replace(name: string): Promise<void> {
    const { cluster, errands } = this
    this.wards.add(name)
    for (let waitMs = BACKOFF_MS.first; this.wards.has(name); waitMs = Math.min(2 * waitMs, BACKOFF_MS.longest)) {
      await cluster.timeline.sleep(waitMs)
      await errands.run(`replace ${name}`, async (admin) => {
        const view = await admin.members()
        const old = view.members.find(({ id, state }) => id === name && state !== 'leaving')
        if (old) {
          const found = await errands.admit(admin, view, name, old.memberId)
          this.replacements++
          found()
        }
        this.wards.delete(name)
      })
    }
  }
}
