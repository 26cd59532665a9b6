import type { Incident } from 'petrel'
import { discardDraft, useTextDraft } from '../drafts.js'
import { timeOf } from '../format.js'
import { parseJson } from '../typed-values.js'
import { hrefOf } from '../route.js'
import { Action } from './forms.js'
import { usePerson } from './person.js'
import { Table } from './table.js'

const KINDS: Record<Incident['kind'], string> = {
  attempts: 'the task failed',
  condition: 'its condition could not be evaluated',
  until: 'its until could not be evaluated',
}

function Resolution({ incident, onDone }: { incident: Incident; onDone: () => void }) {
  const { id, task, runId } = incident
  const signature = { by: usePerson() || undefined }
  const draftKey = `incident ${id} ${runId}`
  const output = useTextDraft(draftKey)
  const json = output.value || 'null'
  const subject = `${task} of the run ${runId}`
  const complete = async (): Promise<void> => {
    await incident.complete(parseJson(json, 'The output'), signature)
    discardDraft(draftKey)
  }
  return (
    <form class="row">
      {incident.kind === 'condition' ? (
        <>
          <Action
            act={() => incident.retry(signature)}
            question={`Run ${subject}, as if its condition were true?`}
            onDone={onDone}
          >
            Run
          </Action>
          <Action
            act={() => incident.skip(signature)}
            question={`Skip ${subject}, as if its condition were false?`}
            onDone={onDone}
          >
            Skip
          </Action>
        </>
      ) : (
        <Action act={() => incident.retry(signature)} question={`Retry ${subject}?`} onDone={onDone}>
          Retry
        </Action>
      )}
      <input {...output} aria-label="Output, as JSON" placeholder="output, as JSON" size={14} />
      <Action type="submit" act={complete} question={`Complete ${subject} with the output ${json}?`} onDone={onDone}>
        Complete
      </Action>
      <Action act={() => incident.fail(signature)} question={`End the run ${runId} as failed?`} onDone={onDone}>
        Fail the run
      </Action>
    </form>
  )
}

interface IncidentsProps {
  incidents: Incident[]
  /** Whether the cluster has more incidents than those that are given. */
  isPartial?: boolean
  onDone: () => void
}

/** Shows open incidents, with the ways to resolve each. */
export const Incidents = ({ incidents, isPartial, onDone }: IncidentsProps) =>
  incidents.length === 0 ? null : (
    <Table
      title={isPartial ? `The oldest ${incidents.length} incidents` : 'Incidents'}
      rows={incidents}
      keyOf={({ id }) => id}
      none=""
      columns={{
        Run: ({ runId }) => <a href={hrefOf('runs', runId)}>{runId}</a>,
        Task: ({ task }) => task,
        Since: ({ at }) => timeOf(at),
        Kind: ({ kind }) => KINDS[kind],
        Cause: ({ cause }) => cause,
        Resolve: (incident) => <Resolution incident={incident} onDone={onDone} />,
      }}
    />
  )
