import { checkCovered, type Scope } from '../../api/admin.js'
import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Workflow } from '../../api/workflow.js'
import { assertDefined } from '../../base/assert.js'
import { compareText, getOrAdd } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { SortedMap } from '../../base/sorted-map.js'
import { planOf } from '../../spec/workflow/plan.js'
import { verifyWorkflow } from '../../spec/workflow/read.js'
import type { Settings } from '../core/settings.js'
import type { MemoryBudget } from '../memory/budget.js'
import { VERSION_SIZING } from '../memory/workflow-sizes.js'
import type { Store, Table } from '../store.js'
import type { VersionRow } from './rows.js'
import type { Version } from './run.js'

/**
 * Stores the deployed versions of all workflows. A version that has been replaced or retired is kept as long as it has
 * runs.
 */
export class WorkflowVersions {
  /** The names of all workflows in order, for paged reads. */
  readonly sortedNames = new SortedList<string>(compareText)
  private readonly table: Table<VersionRow>
  private readonly byName = new Map<string, SortedMap<Version>>()

  constructor(
    store: Store,
    private readonly settings: Settings,
    private readonly memory: MemoryBudget,
  ) {
    this.table = store.table<VersionRow>(
      'workflow',
      ({ name, version }) => `${version}/${name}`,
      (row) => this.track(row),
      VERSION_SIZING,
    )
  }

  allOf(name: string): SortedMap<Version> {
    const versions = this.byName.get(name)
    if (!versions) throw new PetrelError('NOT_FOUND', `there is no workflow named ${quote(name)}`)
    return versions
  }

  /** Returns the version with this number or, without a number, the latest version. */
  find(name: string, number?: number): Version {
    const version = number === undefined ? this.allOf(name).last : this.allOf(name).get(number)
    if (!version) throw new PetrelError('NOT_FOUND', `the workflow ${quote(name)} has no version ${number}`)
    return version
  }

  /**
   * Stores a definition and returns its version number, which stays the same if nothing has changed. The node that
   * proposes a definition has validated it. Nodes of the first release did not, so their entries are validated here, as
   * that release did.
   */
  deploy({ definition: text, validated }: OperationOf<'deploy'>, deployer: Scope | null): number {
    const definition = validated ? text : verifyWorkflow(text, this.settings.version)
    const { workflow: name, tasks } = JSON.parse(definition) as Workflow
    checkCovered(deployer, name)
    for (const { run } of Object.values(tasks)) if (run !== undefined) checkCovered(deployer, run)
    const scope = deployer?.kind === 'client' && Object.values(tasks).some(({ uses }) => uses) ? deployer : null
    const latest = this.byName.get(name)?.last
    const { row: before } = latest ?? {}
    if (before?.definition === definition && JSON.stringify(before.scope) === JSON.stringify(scope) && !before.retired)
      return before.version
    if (!latest && this.byName.size >= LIMITS.workflows)
      throw new PetrelError('LIMIT', `the cluster has its ${LIMITS.workflows} workflows`)
    const row = { name, version: (before?.version ?? 0) + 1, definition, scope, retired: false }
    this.memory.checkNewWork(VERSION_SIZING.bytesOf(row))
    this.track(row)
    this.table.save(row)
    this.prune(name, latest)
    return row.version
  }

  retire(name: string): void {
    const latest = this.find(name)
    latest.row.retired = true
    this.table.save(latest.row)
    this.prune(name)
  }

  /**
   * Deletes the given version if it has been replaced and has no runs. A retired workflow's latest version is deleted
   * only after all the others, so that no version number is used again while a run has it.
   */
  prune(name: string, version?: Version): void {
    const versions = this.allOf(name)
    const drop = (one: Version): void => {
      if (one.running + one.ended > 0) return
      versions.delete(one.row.version)
      this.table.delete(one.row)
    }
    const latest = assertDefined(versions.last, 'the latest version')
    if (version && version !== latest) drop(version)
    if (latest.row.retired && versions.size === 1) drop(latest)
    if (versions.size === 0 && this.byName.delete(name)) this.sortedNames.delete(name)
  }

  private track(row: VersionRow): void {
    const version = { row, plan: planOf(JSON.parse(row.definition) as Workflow), running: 0, ended: 0 }
    if (!this.byName.has(row.name)) this.sortedNames.add(row.name)
    getOrAdd(this.byName, row.name, () => new SortedMap<Version>()).add(row.version, version)
  }
}
