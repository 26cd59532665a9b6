import type { HeldAction, HolderView } from 'petrel'
import type { ComponentChildren } from 'preact'
import { describeSpan } from '../../base/span.js'
import { timeOf } from '../format.js'
import { useClient } from '../live.js'
import { hrefOf } from '../route.js'
import { Age } from '../parts/age.js'
import { Badge } from '../parts/badge.js'
import { Action } from '../parts/forms.js'
import { Table } from '../parts/table.js'
import { actionOf, requesterOf, Who } from './requester.js'

type Choice = 'finish' | 'rollback'

const ENDINGS: Record<HeldAction['onAbort'], string> = {
  finish: 'will finish',
  rollback: 'will roll back',
  park: 'will be parked, and keeps its tokens until it is settled in its own session',
}

interface HoldersProps {
  session: string
  holders: HolderView[]
  pager: ComponentChildren
  /** The cluster version is undefined until a node has reported it. */
  clusterVersion: number | undefined
  onDone: () => void
}

/** Returns one line for each action of the holder's grant, which says how the operator's choice will end it. */
function consequencesOf(
  holder: HolderView,
  choice: Choice,
  { session, holders, clusterVersion }: HoldersProps,
): string[] {
  function endingElsewhere({ onAbort }: HeldAction): string {
    if (holder.parked) return 'stays parked'
    // Cluster version 1 applies the operator's choice to the whole of a running grant.
    if (clusterVersion === 1) return ENDINGS[choice]
    if (clusterVersion !== undefined || onAbort === choice) return ENDINGS[onAbort]
    return `${ENDINGS[onAbort]} (but it ${ENDINGS[choice]} if "petrel upgrade" has not been run)`
  }
  const here = holders.filter(({ fence }) => fence === holder.fence)
  return [
    ...here.map(({ action }) => `${action} in ${session} ${ENDINGS[choice]}.`),
    ...here
      .flatMap(({ alsoHolds }) => alsoHolds)
      .map((held) => `${held.action} in ${held.session} ${endingElsewhere(held)}.`),
  ]
}

function HolderState({ holder: { parked, revoked, revokedWaitsFor, revokedUntil } }: { holder: HolderView }) {
  if (parked) return <Badge tone="bad">parked</Badge>
  if (!revoked) return <Badge tone="busy">running</Badge>
  const deadline = revokedUntil && ` It ends by ${timeOf(Date.parse(revokedUntil))} at the latest.`
  return (
    <>
      <Badge tone="waiting">being revoked</Badge>
      <div class="faint">
        It waits for {revokedWaitsFor}.{deadline}
      </div>
    </>
  )
}

/** Shows a session's holders, with the buttons by which an admin revokes or settles a grant. */
export function Holders(props: HoldersProps) {
  const client = useClient()
  const { session, holders, pager, onDone } = props
  function releaseButton(holder: HolderView, choice: Choice, title: string) {
    const { fence } = holder
    const question = `${title}: ${actionOf(holder)}, held by ${requesterOf(holder)} with fence ${fence}?`
    return (
      <Action
        act={() => client.releaseGrant(session, { fence, as: choice })}
        question={[question, '', ...consequencesOf(holder, choice, props)].join('\n')}
        onDone={onDone}
      >
        {title}
      </Action>
    )
  }
  const otherParts = ({ alsoHolds }: HolderView) =>
    alsoHolds.map((held) => (
      <div>
        {held.action} in <a href={hrefOf('cluster', held.session)}>{held.session}</a>{' '}
        <span class="faint">(onAbort: {held.onAbort})</span>
      </div>
    ))
  return (
    <Table
      title="Holders"
      rows={holders}
      keyOf={({ fence, action }) => `${fence} ${action}`}
      none={pager ? 'This page has no holders.' : 'Nothing is running.'}
      columns={{
        Who: (holder) => <Who of={holder} />,
        Action: actionOf,
        ...(holders.some(({ alsoHolds }) => alsoHolds.length > 0) && { 'Also holds': otherParts }),
        'Held for': ({ since, waitedMs }) =>
          since && (
            <>
              <Age since={since} />
              {Boolean(waitedMs) && <div class="faint">waited {describeSpan(waitedMs ?? 0)}</div>}
            </>
          ),
        Fence: ({ fence }) => `${fence}`,
        State: (holder) => <HolderState holder={holder} />,
        'For an admin': (holder) =>
          (holder.parked || !holder.revoked) && (
            <div class="row buttons">
              {releaseButton(holder, 'rollback', holder.parked ? 'Roll back' : 'Revoke and roll back')}
              {releaseButton(holder, 'finish', holder.parked ? 'Finish' : 'Revoke and finish')}
            </div>
          ),
      }}
    >
      {pager}
    </Table>
  )
}
