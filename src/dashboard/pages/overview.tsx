import type { LiveStatus, NodeReport } from '../cluster-status.js'
import { counted, timeOf } from '../format.js'
import { healthOf } from '../health.js'
import { SCAN, useLive } from '../live.js'
import { Badge, toneOf } from '../parts/badge.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Plot } from '../parts/plot.js'
import { Reading } from '../parts/reading.js'
import { useSearch } from '../parts/search.js'
import { Table } from '../parts/table.js'
import { hrefOf } from '../route.js'
import { USAGE_COLUMNS } from '../sessions/usage.js'

const STALLED_ROWS = 5

function recoveriesOf({ vitals }: NodeReport): string | undefined {
  const last = vitals?.recoveries
  return last
    ? `${counted(last.count)}, the last on ${timeOf(last.at)}, when ${last.reason}`
    : vitals
      ? 'none'
      : undefined
}

/** Shows the queues that have stood still for longest, each with the oldest holder that it waits behind. */
function StalledQueues() {
  const live = useLive((client) => client.listLimits({ limit: STALLED_ROWS }), [], SCAN)
  // A request from cluster version 1 has no dates, so there every queue counts.
  const rows = (live.value ?? []).filter(({ waiters, waitingSince, stalledSince }) =>
    waitingSince === null ? waiters > 0 : stalledSince !== null,
  )
  return (
    <Reading of={live}>
      <Table
        title="Queues, most stuck first"
        rows={rows}
        keyOf={({ name }) => name}
        none="No request is held up."
        columns={USAGE_COLUMNS}
      >
        <a href={hrefOf('limits')}>All that is in use</a>
      </Table>
    </Reading>
  )
}

function Sessions() {
  const pager = usePager('after', String)
  const after = pager.cursor
  const { search, field } = useSearch('Find a session', pager.reset)
  const live = useLive(
    (client) => client.listSessions({ search: search || undefined, after, limit: PAGE_SIZE + 1 }),
    [search, after],
    search ? SCAN : {},
  )
  const { value = [] } = live
  const noMatch = (
    <span class="wraps">
      No session matches. A lock has a session only while it is in use, but you can open{' '}
      <a href={hrefOf('cluster', search)}>the history of {search}</a> if that is its full name.
    </span>
  )
  return (
    <Reading of={live}>
      <Table
        title="Sessions"
        rows={value.slice(0, PAGE_SIZE)}
        keyOf={({ name }) => name}
        none={search ? noMatch : 'There are none. "petrel session create" starts one, and so does taking a lock.'}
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
        {field}
        {pager.buttons(value, ({ name }) => name)}
      </Table>
    </Reading>
  )
}

/** Shows what is stuck, the nodes, the cluster's traffic and the sessions. */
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
      <StalledQueues />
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
