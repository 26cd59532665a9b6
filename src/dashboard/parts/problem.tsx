import { PetrelError } from 'petrel'
import { messageOf } from '../../base/assert.js'
import { useLive } from '../live.js'

interface ProblemProps {
  error: unknown
  /** Names the change that failed, if the place of the message does not. */
  subject?: string
}

const Alert = ({ subject, children }: { subject?: string; children: string }) => (
  <p role="alert" class="problem">
    {subject === undefined ? children : `${subject}: ${children}`}
  </p>
)

/** The message does not simply vanish when the outage ends, because the change would then seem to have been made. */
function Outage({ error, subject }: ProblemProps) {
  const check = useLive((client) => client.listWorkflows({ limit: 1 }), [error])
  if (check.readAt === undefined || check.error !== undefined || check.isOutdated)
    return <Alert subject={subject}>{messageOf(error)}</Alert>
  return (
    <p role="status" class="note waiting">
      {subject !== undefined && `${subject}: `}This was not done. The cluster answers again, so you can try again now.
    </p>
  )
}

/** Says why a change failed. */
export const Problem = ({ error, subject }: ProblemProps) =>
  error instanceof PetrelError && error.code === 'UNAVAILABLE' ? (
    <Outage error={error} subject={subject} />
  ) : (
    <Alert subject={subject}>{messageOf(error)}</Alert>
  )
