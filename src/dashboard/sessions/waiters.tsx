import type { SessionView } from 'petrel'
import type { ComponentChildren } from 'preact'
import { useClient } from '../live.js'
import { Age } from '../parts/age.js'
import { Action } from '../parts/forms.js'
import { Table } from '../parts/table.js'
import { Reason } from './reason.js'
import { actionOf, requesterOf, Who } from './requester.js'

type Waiter = SessionView['waiters'][number]

interface WaitersProps {
  session: string
  waiters: Waiter[]
  pager: ComponentChildren
  onDone: () => void
}

/** Names a waiter, with the options that decide its place in the order. */
function waiterOf(waiter: Waiter) {
  const { fair, priority } = waiter
  const options = [fair && `fair key ${fair.key}, weight ${fair.weight}`, priority && `priority ${priority}`]
  return (
    <>
      <Who of={waiter} />
      <div class="faint wraps">{options.filter(Boolean).join(', ')}</div>
    </>
  )
}

/** Shows a session's waiters, with the button by which an admin cancels one. */
export function Waiters({ session, waiters, pager, onDone }: WaitersProps) {
  const client = useClient()
  const cancelButton = (waiter: Waiter) => (
    <Action
      act={() => client.cancelWaiter(session, waiter.id)}
      question={
        `Cancel: ${actionOf(waiter)}, asked for by ${requesterOf(waiter)} in request ${waiter.id}?\n\n` +
        'The whole request will fail with REVOKED, including anything that it asks for in other sessions.'
      }
      onDone={onDone}
    >
      Cancel
    </Action>
  )
  return (
    <Table
      title="Waiters"
      rows={waiters}
      keyOf={({ id, action, participant }) => JSON.stringify([id, action, participant])}
      none={pager ? 'This page has no waiters.' : 'Nobody waits.'}
      columns={{
        Who: waiterOf,
        Action: actionOf,
        Waited: ({ since }) => since && <Age since={since} />,
        'Why it waits': ({ blockedBy, blockedIn }) => <Reason text={blockedBy} sessions={blockedIn} />,
        'For an admin': cancelButton,
      }}
    >
      {pager}
    </Table>
  )
}
