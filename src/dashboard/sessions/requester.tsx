// Names who holds or waits, and for what.
import type { HolderView } from 'petrel'
import { counted } from '../format.js'

type Requester = Pick<HolderView, 'participant' | 'label' | 'client' | 'lease'> & { owner?: string | null }

const namesOf = ({ participant, label, owner }: Requester): string =>
  [participant, label, owner].filter((name) => name != null).join(', ')

const clientOf = ({ client, lease }: Requester): string => client ?? (lease === null ? 'nobody' : `lease ${lease}`)

/** Names a requester within a sentence. */
export function requesterOf(requester: Requester): string {
  const names = namesOf(requester)
  if (names === '') return clientOf(requester)
  return requester.client ? `${names} (client ${requester.client})` : names
}

/** Shows the client's name, below the request's participant, label and owner if it has any. */
export function Who({ of }: { of: Requester }) {
  const names = namesOf(of)
  return (
    <div class="wraps who">
      <div>{names || clientOf(of)}</div>
      {names && of.client && <div class="faint">{of.client}</div>}
    </div>
  )
}

export const actionOf = ({ action, count }: { action: string; count: number }): string =>
  count === 1 ? action : `${action} × ${counted(count)}`
