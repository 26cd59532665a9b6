// Explains keys that people bring from other workflow engines. A guess by spelling would name an unrelated key.
import { quote } from '../../api/errors.js'
import { DefinitionError, type Path } from '../definition-error.js'
import { isMap } from '../values.js'

const SCHEDULE_ADVICE = 'a schedule is not part of the file, so create one with "petrel schedule create"'

const WORKFLOW_ADVICE = new Map([
  ['cron', SCHEDULE_ADVICE],
  ['schedule', SCHEDULE_ADVICE],
  ['steps', 'write "tasks"'],
  ['jobs', 'write "tasks"'],
])

const TASK_ADVICE = new Map(
  Object.entries({
    'write "after"': ['dependsOn', 'depends_on', 'dependencies', 'needs'],
    'write "when"': ['if', 'condition'],
    'write "sleep" to wait for some time, or "waitFor" to wait for a signal': ['wait', 'delay', 'timer'],
    'write "waitFor"': ['signal', 'event', 'webhook'],
    'write "until" and "every"': ['while', 'repeat', 'poll', 'interval'],
    'write "forEach"': ['each', 'items', 'map', 'withItems'],
    'write "concurrency"': ['parallel', 'parallelism'],
    'write "run"': ['workflow', 'child', 'call'],
    'write "undo"': ['compensate', 'compensation', 'rollback'],
  }).flatMap(([advice, keys]) => keys.map((key) => [key, advice] as const)),
)

export function checkForeignKeys(workflow: unknown): void {
  checkKeys(workflow, WORKFLOW_ADVICE, [])
  if (!isMap(workflow) || !isMap(workflow.tasks)) return
  for (const [name, task] of Object.entries(workflow.tasks)) checkKeys(task, TASK_ADVICE, ['tasks', name])
}

function checkKeys(value: unknown, adviceByKey: Map<string, string>, path: Path): void {
  for (const key of isMap(value) ? Object.keys(value) : []) {
    const advice = adviceByKey.get(key)
    if (advice) throw new DefinitionError([...path, key], `unknown key ${quote(key)}; ${advice}`)
  }
}
