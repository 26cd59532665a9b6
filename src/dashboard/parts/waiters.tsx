import type { SessionView } from 'petrel'
import { useClient } from '../live.js'
import { Action } from './forms.js'
import { actionOf, requesterOf } from './holders.js'
import { Table } from './table.js'

type Waiter = SessionView['waiters'][number]

interface WaitersProps {
  session: string
  waiters: Waiter[]
  total: number
  onDone: () => void
}

/** Names a waiter, with the options that decide its place in the order. */
function waiterOf(waiter: Waiter): string {
  const { fair, priority } = waiter
  const options = [fair && `fair key ${fair.key}, weight ${fair.weight}`, priority && `priority ${priority}`]
  const order = options.filter(Boolean).join(', ')
  return order ? `${requesterOf(waiter)} (${order})` : requesterOf(waiter)
}

/** Shows a session's waiters, with the button by which an admin cancels one. */
export function Waiters({ session, waiters, total, onDone }: WaitersProps) {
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
      total={total}
      keyOf={({ id, action, participant }) => JSON.stringify([id, action, participant])}
      none="Nobody waits."
      columns={{
        Who: waiterOf,
        Action: actionOf,
        'Why it waits': ({ blockedBy }) => blockedBy,
        'For an admin': cancelButton,
      }}
    />
  )
}
