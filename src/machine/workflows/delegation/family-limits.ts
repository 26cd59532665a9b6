// Bounds what the child runs below one run may take, so that endless recursion cannot fill the cluster.
import { PetrelError } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { formatBytes } from '../../../api/memory.js'
import type { WorkflowComponents } from '../components.js'
import type { Run } from '../run.js'

/** In a small cluster, one family may take only this share of the limit on runs, and of the memory budget. */
const SHARE = 1 / 4
const ADVICE = 'end the recursion, or lower concurrency'

/** Throws LIMIT unless the run, or the run of this item, may start another child. */
export function checkRoomForChild({ runs, settings }: WorkflowComponents, run: Run): void {
  if ((run.owner.link?.row.depth ?? 0) >= LIMITS.childDepth)
    throw new PetrelError('LIMIT', `child runs may be nested at most ${LIMITS.childDepth} deep; end the recursion`)
  const most = Math.min(LIMITS.liveDescendants, Math.ceil(SHARE * settings.limits.runs))
  if ((runs.families.of(run)?.awaited ?? 0) >= most)
    throw new PetrelError('LIMIT', `one run may have at most ${most} live runs below it; ${ADVICE}`)
}

/** Throws LIMIT unless the run's family may take this much more memory. */
export function checkFamilyBytes({ runs, memory }: WorkflowComponents, run: Run, bytes: number): void {
  const most = Math.min(LIMITS.descendantBytes, SHARE * memory.budget)
  if ((runs.families.of(run)?.bytes ?? 0) + bytes > most)
    throw new PetrelError('LIMIT', `the live runs below one run may take at most ${formatBytes(most)}; ${ADVICE}`)
}
