import type { Admin } from '../../src/client/admin.js'
import { CLUSTER_VERSION } from '../../src/wire/versions.js'
import type { SimCluster } from './cluster.js'
import type { Errands } from './errands.js'
import type { Plan } from './plan.js'
import { check } from './violation.js'

/**
 * Retries leave gaps of about this length or more, because the operator removes a stray learner only while no admin
 * call is in flight.
 */
const LEAST_RETRY_MS = 300

/** Makes the changes to cluster-wide settings that a plan asks for, while faults are being injected. */
export class SettingsChanges {
  /** The name of the change that has not succeeded yet, if any. */
  pending: string | undefined

  constructor(
    private readonly cluster: SimCluster,
    private readonly errands: Errands,
    private readonly plan: Plan,
  ) {
    this.makeAll().catch((error: unknown) => cluster.timeline.fail(error))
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
    const { timeline, dice } = this.cluster
    this.pending = what
    await timeline.sleep(afterMs)
    while (!(await this.errands.run(what, (admin) => change(admin).then(() => true)))) {
      await timeline.sleep(dice.between(0.5, 1.5) * Math.max(this.plan.faultEveryMs, LEAST_RETRY_MS))
    }
    this.pending = undefined
  }
}
