// Finds the session, workflow or group that an administrative act is about, where the operation does not name it.
import type { LongOperation } from '../api/shorthand.js'
import type { Subject } from './core/activities.js'
import type { Schedules } from './schedules/schedules.js'
import type { Workflows } from './workflows/workflows.js'

export function subjectOf(operation: LongOperation, workflows: Workflows, schedules: Schedules): Subject {
  const { runs, runGrants } = workflows.components
  const { type } = operation
  if ('session' in operation) return { session: operation.session }
  if (type === 'pause-rate' || type === 'resume-rate') return { session: `rate/${operation.name}` }
  if (type === 'create-group') return { group: operation.settings.name }
  if (type === 'deploy') return { workflow: nameIn(operation.definition) }
  if (type === 'resolve-incident') {
    const run = runGrants.incidents.get(operation.incident) ?? runs.incidents.get(operation.incident)?.run
    return { run: run?.row.id, workflow: run?.row.workflow }
  }
  if ('workflow' in operation) return {}
  if (type.endsWith('-schedule') && 'name' in operation)
    return { workflow: schedules.table.get(operation.name ?? '')?.workflow }
  const run = 'run' in operation ? operation.run : type.endsWith('-run') && 'id' in operation ? operation.id : undefined
  return run === undefined ? {} : { workflow: runs.get(run)?.row.workflow }
}

/** The definition has not been checked yet. If it is bad, then the operation fails and is not recorded. */
function nameIn(definition: string): string | undefined {
  try {
    const { workflow } = JSON.parse(definition) as { workflow?: unknown }
    return typeof workflow === 'string' ? workflow : undefined
  } catch {
    return undefined
  }
}
