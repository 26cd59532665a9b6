import { getOrAdd } from '../../../base/collections.js'
import { SortedMap } from '../../../base/sorted-map.js'
import { CHILD_SIZING } from '../../memory/delegation-sizes.js'
import type { Store, Table } from '../../store.js'
import type { Run } from '../run.js'
import type { ChildRow } from './rows.js'

/** All the runs below one run that a user or a schedule has started. */
interface Family {
  awaited: number
  /** The memory that the awaited runs took at their start, and that their fan-outs may take. */
  bytes: number
  /** The released runs, by number. */
  released: SortedMap<Run>
}

export const rootOf = (run: Run): number => run.owner.link?.row.root ?? run.row.number

/** Stores the links from child runs to their parents, and counts what each family of runs takes. */
export class Families {
  private readonly table: Table<ChildRow>
  private readonly byRoot = new Map<number, Family>()

  constructor(
    store: Store,
    private readonly findRun: (number: number) => Run,
  ) {
    this.table = store.table<ChildRow>(
      'child',
      ({ run }) => run,
      (row) => this.track(row),
      CHILD_SIZING,
    )
  }

  of(run: Run): Readonly<Family> | undefined {
    return this.byRoot.get(rootOf(run))
  }

  add(row: ChildRow): void {
    this.table.save(row)
    this.track(row)
  }

  /** Records that the parent no longer waits for the child. */
  release(child: Run, state: 'released' | 'kept'): void {
    const { link } = child
    if (!link) return
    this.index(child, link.row, -1)
    link.row.state = state
    link.parent = undefined
    this.index(child, link.row, 1)
    this.table.save(link.row)
  }

  /** Deletes the link of a run that is being removed, if it has one. */
  remove(run: Run): void {
    if (!run.link) return
    this.index(run, run.link.row, -1)
    this.table.delete(run.link.row)
  }

  /** Counts memory that an awaited child takes or, if `bytes` is negative, gives back. */
  charge(child: Run, bytes: number): void {
    if (bytes !== 0) this.familyOf(rootOf(child)).bytes += bytes
  }

  private track(row: ChildRow): void {
    const child = this.findRun(row.run)
    child.link = { row, parent: row.state === 'awaited' ? this.findRun(row.parent) : undefined }
    this.index(child, row, 1)
  }

  private index(child: Run, { run, root, state, bytes }: ChildRow, change: 1 | -1): void {
    const family = this.familyOf(root)
    if (state === 'awaited') {
      family.awaited += change
      family.bytes += change * bytes
    } else if (state === 'released' && change > 0) family.released.add(run, child)
    else family.released.delete(run)
    if (family.awaited + family.released.size === 0) this.byRoot.delete(root)
  }

  private familyOf(root: number): Family {
    return getOrAdd(this.byRoot, root, () => ({ awaited: 0, bytes: 0, released: new SortedMap<Run>() }))
  }
}
