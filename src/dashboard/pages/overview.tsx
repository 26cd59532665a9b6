import type { LiveStatus, NodeReport } from '../cluster-status.js'
import { useDraft } from '../drafts.js'
import { counted, timeOf } from '../format.js'
import { healthOf } from '../health.js'
import { useLive } from '../live.js'
import { Badge, toneOf } from '../parts/badge.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Plot } from '../parts/plot.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { hrefOf } from '../route.js'

/** The sessions are read less often than the rest, because each read passes over every session. */
const SESSIONS_EVERY_MS = 2000

function recoveriesOf({ vitals }: NodeReport): string | undefined {
  const last = vitals?.recoveries
  return last
    ? `${counted(last.count)}, the last on ${timeOf(last.at)}, when ${last.reason}`
    : vitals
      ? 'none'
      : undefined
}

function Sessions() {
  const [contains, setContains] = useDraft('session search', '')
  const pager = usePager<string>()
  const after = pager.cursor
  const live = useLive((client) => client.listSessions({ contains, after, limit: PAGE_SIZE + 1 }), [contains, after], {
    everyMs: SESSIONS_EVERY_MS,
  })
  const { value = [] } = live
  const search = (text: string): void => {
    setContains(text)
    pager.reset()
  }
  return (
    <Reading of={live}>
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
          value={contains}
          aria-label="Find a session"
          placeholder="Find a session"
          onInput={(event) => search(event.currentTarget.value)}
        />
        {pager.buttons(value, ({ name }) => name)}
      </Table>
    </Reading>
  )
}

/** Shows the nodes, the cluster's traffic and the sessions. */
export function OverviewPage({ status }: { status: LiveStatus }) {
  const { nodes = [], samples = [] } = status.value ?? {}
  const isLive = status.error === undefined
  const rows = nodes.map((node) => ({ ...node, health: healthOf(node, status) }))
  const [furthest] = rows.toSorted((a, b) => (b.applied ?? -1) - (a.applied ?? -1))
  // A node without a majority may be behind, so its counts would pass old numbers off as current.
  const counts = rows.some(({ health }) => health.hasMajority) ? furthest?.vitals?.counts : undefined
  return (
    <>
      <div class="bar">
        <h1>Cluster</h1>
        <dl class="counts">
          {Object.entries(counts ?? {}).map(([name, count]) => (
            <div>
              <dt>{count === 1 ? name.slice(0, -1) : name}</dt>
              <dd>{counted(count)}</dd>
            </div>
          ))}
        </dl>
      </div>
      <Reading of={status}>
        <Table
          title="Nodes"
          rows={rows}
          none=""
          columns={{
            Node: ({ id }) => <strong>{id}</strong>,
            Address: ({ endpoint }) => endpoint,
            Role: ({ role, health }) =>
              isLive && role && <Badge tone={health.hasMajority ? toneOf(role) : 'off'}>{role}</Badge>,
            Term: ({ term }) => isLive && term,
            'Lag, in entries': ({ applied }) => isLive && applied !== null && (furthest?.applied ?? 0) - applied,
            Health: ({ health: { tone, label, explanation } }) => (
              <>
                <Badge tone={tone}>{label}</Badge> {explanation && <div class="faint">{explanation}</div>}
              </>
            ),
            Recoveries: recoveriesOf,
          }}
        />
        <div class="pair">
          <Plot title="Throughput" unit="operations a second" samples={samples} of="perSecond" isLive={isLive} />
          <Plot title="Latency" unit="ms for a commit, on average" samples={samples} of="commitMs" isLive={isLive} />
        </div>
      </Reading>
      <Sessions />
    </>
  )
}
