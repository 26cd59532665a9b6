import type { ClusterStatus } from 'petrel'
import { useState } from 'preact/hooks'
import { counted, timeOf } from '../format.js'
import { useLive } from '../live.js'
import { Badge, State } from '../parts/badge.js'
import { Problem } from '../parts/forms.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Plot } from '../parts/plot.js'
import { Table } from '../parts/table.js'
import type { Pulse } from '../pulse.js'
import { hrefOf } from '../route.js'

/** Each reading passes over every session. */
const SESSIONS_EVERY_MS = 2000

type Node = ClusterStatus['nodes'][number]

function Health({ node: { vitals, differsFrom, voter } }: { node: Node }) {
  if (!vitals) return <Badge tone="bad">unreachable</Badge>
  if (vitals.diskStalled) return <Badge tone="bad">its disk hangs</Badge>
  if (vitals.conflicts > 0) return <Badge tone="bad">found lost writes</Badge>
  if (differsFrom?.length) return <Badge tone="bad">differs from {differsFrom.join(', ')}</Badge>
  return voter ? <Badge tone="good">healthy</Badge> : <Badge tone="waiting">catching up</Badge>
}

function recoveriesOf({ vitals }: Node): string | undefined {
  const last = vitals?.recoveries
  return last
    ? `${counted(last.count)}, the last on ${timeOf(last.at)}, when ${last.reason}`
    : vitals
      ? 'none'
      : undefined
}

function Sessions() {
  const [contains, setContains] = useState('')
  const pager = usePager<string>()
  const after = pager.cursor
  const { value = [], error } = useLive(
    (client) => client.listSessions({ contains, after, limit: PAGE_SIZE + 1 }),
    [contains, after],
    SESSIONS_EVERY_MS,
  )
  const search = (text: string): void => {
    setContains(text)
    pager.reset()
  }
  return (
    <>
      <Problem error={error} />
      <Table
        title="Sessions"
        rows={value.slice(0, PAGE_SIZE)}
        keyOf={({ name }) => name}
        none={
          contains
            ? 'No session has that in its name.'
            : 'There are none. "petrel session create" starts one, and so does taking a lock.'
        }
        columns={{
          Name: ({ name, closing }) => (
            <>
              <a href={hrefOf('cluster', name)}>{name}</a> {closing && <Badge tone="off">closing</Badge>}
            </>
          ),
          Protocol: ({ protocol }) => protocol,
          Participants: ({ participants }) => participants,
          Holders: ({ holders }) => holders,
          Waiters: ({ waiters }) => waiters,
        }}
      >
        <input
          type="search"
          aria-label="Find a session"
          placeholder="Find a session"
          onInput={(event) => search(event.currentTarget.value)}
        />
        {pager.buttons(value, ({ name }) => name)}
      </Table>
    </>
  )
}

export function OverviewPage({ pulse: { value, error } }: { pulse: Pulse }) {
  const { nodes = [], samples = [] } = value ?? {}
  const furthest = nodes.reduce<Node | undefined>(
    (best, node) => ((node.applied ?? -1) > (best?.applied ?? -1) ? node : best),
    undefined,
  )
  return (
    <>
      <div class="bar">
        <h1>Cluster</h1>
        <dl class="counts">
          {Object.entries(furthest?.vitals?.counts ?? {}).map(([name, count]) => (
            <div>
              <dt>{count === 1 ? name.slice(0, -1) : name}</dt>
              <dd>{counted(count)}</dd>
            </div>
          ))}
        </dl>
      </div>
      <Problem error={error} />
      <Table
        title="Nodes"
        rows={nodes}
        none="Asking the nodes…"
        columns={{
          Node: ({ id }) => <strong>{id}</strong>,
          Address: ({ endpoint }) => endpoint,
          Role: ({ role }) => role && <State of={role} />,
          Term: ({ term }) => term,
          'Lag, in entries': ({ applied }) => applied !== null && (furthest?.applied ?? 0) - applied,
          Health: (node) => <Health node={node} />,
          Recoveries: recoveriesOf,
        }}
      />
      <div class="pair">
        <Plot title="Throughput" unit="operations a second" samples={samples} of="perSecond" />
        <Plot title="Latency" unit="ms for a commit, on average" samples={samples} of="commitMs" />
      </div>
      <Sessions />
    </>
  )
}
