import type { LimitChanges } from '../../api/admin.js'
import { DEFAULT_LIMITS, type Limits } from '../../api/limits.js'
import { CLUSTER_VERSION } from '../../api/versions.js'
import { sortedObject } from '../../base/collections.js'
import { SETTINGS_SIZING } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'

interface SettingsRow {
  version: number
  /** The limits that an operator has set. All others have their defaults. */
  limits: Partial<Limits>
}

/** The cluster version and the limits. They are replicated, because nodes with different limits would diverge. */
export class Settings {
  /** The limits in force. Each change replaces this object. */
  limits: Limits = DEFAULT_LIMITS
  private readonly table: Table<SettingsRow>
  private row: SettingsRow = { version: 1, limits: {} }

  constructor(store: Store) {
    this.table = store.table<SettingsRow>(
      'settings',
      () => 'all',
      (row) => this.load(row),
      SETTINGS_SIZING,
    )
  }

  /** The cluster version. The behaviour of a later version applies only from the entry that raises this. */
  get version(): number {
    return this.row.version
  }

  setLimits(changes: LimitChanges): void {
    const set = Object.entries({ ...this.row.limits, ...changes }).filter(([, value]) => value !== null)
    this.load({ ...this.row, limits: sortedObject(set) })
    this.table.save(this.row)
  }

  upgrade(version: number): void {
    this.load({ ...this.row, version: Math.max(version, this.row.version) })
    this.table.save(this.row)
  }

  private load(row: SettingsRow): void {
    if (row.version > CLUSTER_VERSION) throw new Error(`the cluster runs version ${row.version}, so upgrade this node`)
    this.row = row
    this.limits = { ...DEFAULT_LIMITS, ...row.limits }
  }
}
