import { CLUSTER_VERSION } from '../../src/api/versions.js'
import type { Admin } from '../../src/client/admin.js'
import type { AdminCalls } from './admin-calls.js'
import type { SimCluster } from './cluster.js'
import type { Plan } from './plan.js'
import { check } from './violation.js'

/**
 * Retries leave gaps of about this length or more, because the operator removes a stray learner only while no admin
 * call is in flight.
 */
const MIN_RETRY_MS = 300

/** Makes the changes to cluster-wide settings that a plan asks for, while faults are being injected. */
export class SettingsChanges {
  /** The name of the change that has not succeeded yet, if any. */
  pending: string | undefined

  constructor(
    private readonly cluster: SimCluster,
    private readonly adminCalls: AdminCalls,
    private readonly plan: Plan,
  ) {
    this.makeAll().catch((error: unknown) => cluster.eventLoop.fail(error))
  }

  /** Upgrades first and sets the limit second, because cluster version 1 does not have that limit. */
  private async makeAll(): Promise<void> {
    const { upgradeAtMs, workPerEntry } = this.plan
    if (upgradeAtMs !== undefined) await this.make('upgrade', upgradeAtMs, (admin) => this.upgrade(admin))
    if (workPerEntry !== undefined) await this.make('set workPerEntry', 0, (admin) => admin.setLimits({ workPerEntry }))
  }

  private async upgrade(admin: Admin): Promise<void> {
    await admin.upgrade()
    const { version } = this.cluster.reference.settings
    check(version === CLUSTER_VERSION, 'an acknowledged upgrade is in force', () => `the version is ${version}`)
  }

  private async make(what: string, afterMs: number, change: (admin: Admin) => Promise<void>): Promise<void> {
    const { eventLoop, prng } = this.cluster
    this.pending = what
    await eventLoop.sleep(afterMs)
    while (!(await this.adminCalls.run(what, (admin) => change(admin).then(() => true)))) {
      await eventLoop.sleep(prng.between(0.5, 1.5) * Math.max(this.plan.faultEveryMs, MIN_RETRY_MS))
    }
    this.pending = undefined
  }
}
