// Says what a run waits for. Moving the clock does not help a run that has an incident, or a task without a worker.
import { quote } from '../api/errors.js'
import type { TaskView } from '../api/views/workflows.js'
import type { Client } from '../client/client.js'

const WAITS: Partial<Record<TaskView['state'], string>> = {
  blocked: 'waits for its data objects, or for what it uses',
  queued: 'waits for a worker that has a handler of that name and is free',
  running: 'has not ended',
  recovering: 'waits for its worker to return, or for the clock to advance',
  retrying: 'has failed, and is tried again when the clock advances',
  offered: 'waits for a person to claim it',
  claimed: 'waits for a person to complete it',
  sleeping: 'sleeps until the clock advances',
  repeating: 'is repeated when the clock advances',
  paused: 'waits for the run to be resumed',
  committing: 'waits for its worker to confirm the commit',
}

function waitOf({ state, signal }: TaskView): string | undefined {
  return state === 'listening' && signal ? `waits for the signal ${quote(signal.name)}` : WAITS[state]
}

/** Returns a sentence for each thing that holds up the run, or one of its child runs. */
export async function explainRun(client: Client, runId: string): Promise<string[]> {
  const [{ tasks }, incidents] = await Promise.all([
    client.getRun(runId).then((run) => run.describe()),
    client.incidents({ runId }),
  ])
  const subject = (task: string | null): string =>
    task === null ? `The run ${quote(runId)}` : `The task ${quote(task)} of the run ${quote(runId)}`
  const sentences = incidents.map(({ task, cause }) => `${subject(task)} has an open incident: ${quote(cause)}.`)
  for (const [name, task] of Object.entries(tasks)) {
    const wait = waitOf(task)
    if (task.state === 'running' && task.child !== undefined) sentences.push(...(await explainRun(client, task.child)))
    else if (wait) sentences.push(`${subject(name)} ${wait}.`)
  }
  return sentences
}
