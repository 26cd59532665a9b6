import { type Client, PetrelError, type SessionList } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { counted } from '../format.js'
import { Graph } from '../graph/graph.js'
import { netOf } from '../graph/net.js'
import { useClient, useLive } from '../live.js'
import { Badge } from '../parts/badge.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { FairKeys } from '../sessions/fair-keys.js'
import { SessionHistory } from '../sessions/history.js'
import { Holders } from '../sessions/holders.js'
import { RateUse } from '../sessions/rate.js'
import { Waiters } from '../sessions/waiters.js'

interface SessionProps {
  name: string
  /** The cluster version is undefined until a node has reported it. */
  clusterVersion: number | undefined
}

/** Resolves to null if there is no such session. The session of a recipe exists only while it is in use. */
async function read(client: Client, name: string, pagers: Record<SessionList, { cursor?: string }>) {
  const pageOf = <List extends SessionList>(list: List) =>
    client.getSessionPage(name, list, { cursor: pagers[list].cursor, limit: PAGE_SIZE })
  try {
    const [view, channels, holders, waiters, participants, fairKeys] = await Promise.all([
      client.getSession(name, { participants: 0, holders: 0, waiters: 0, fairKeys: 0 }),
      client.listChannels(name),
      pageOf('holders'),
      pageOf('waiters'),
      pageOf('participants'),
      pageOf('fairKeys'),
    ])
    return { view, channels, holders, waiters, participants, fairKeys }
  } catch (error) {
    if (error instanceof PetrelError && error.code === 'NOT_FOUND') return null
    throw error
  }
}

/** Shows a session as it is now: its net, holders, waiters, fair keys, participants and channels. */
function SessionState({ name, clusterVersion, onAct }: SessionProps & { onAct: () => void }) {
  const client = useClient()
  const pagers = {
    holders: usePager('holders', String),
    waiters: usePager('waiters', String),
    participants: usePager('participants', String),
    fairKeys: usePager('keys', String),
  }
  const cursors = Object.values(pagers).map(({ cursor }) => cursor)
  const live = useLive((reader) => read(reader, name, pagers), [name, ...cursors])
  const { value, refresh } = live
  const [enabled] = useState(() => new Set<string>())
  useEffect(() => {
    if (!value) return undefined
    enabled.clear()
    return client.watchSession(name, (event) => {
      if (event.type === 'enabled') enabled.add(event.action)
      if (event.type === 'disabled') enabled.delete(event.action)
      refresh()
    })
  }, [client, Boolean(value)])
  if (!value) {
    return (
      <>
        <h1>{name}</h1>
        <Reading of={live} />
        {value === null && live.error === undefined && (
          <p class="faint">There is no such session now. A lock has a session only while it is held or waited for.</p>
        )}
      </>
    )
  }
  const { view, channels } = value
  function onDone(): void {
    refresh()
    onAct()
  }
  const pagerOf = (list: SessionList) => {
    const buttons = pagers[list].buttonsTo(value[list].next)
    if (!buttons || list === 'fairKeys') return buttons
    return (
      <>
        <span class="faint">{counted(view.counts[list])} in all</span>
        {buttons}
      </>
    )
  }
  const params = Object.entries(view.definition.params ?? {}).map(([param, given]) => `${param} = ${given}`)
  return (
    <>
      <div class="bar">
        <h1>{name}</h1>
        <span class="faint">{[`protocol ${view.protocol}`, ...params].join(' · ')}</span>
        {view.closing && <Badge tone="off">closing</Badge>}
        {!view.started && <Badge tone="waiting">waiting for each role's minimum</Badge>}
      </div>
      <Reading of={live}>
        <RateUse view={view} />
        <section class="card">
          <h2>Net</h2>
          <Graph title="Net" {...netOf(view, enabled)} />
        </section>
        <FairKeys view={view} keys={value.fairKeys.items} pager={pagerOf('fairKeys')} />
        <Holders
          session={name}
          holders={value.holders.items}
          pager={pagerOf('holders')}
          clusterVersion={clusterVersion}
          onDone={onDone}
        />
        <Waiters session={name} waiters={value.waiters.items} pager={pagerOf('waiters')} onDone={onDone} />
        <div class="pair">
          <Table
            title="Participants"
            rows={value.participants.items}
            none={view.counts.participants > 0 ? 'This page has no participants.' : 'Nobody is enrolled.'}
            columns={{ Name: (one) => one.name, Role: ({ role }) => role }}
          >
            {pagerOf('participants')}
          </Table>
          <Table
            title="Channels"
            rows={channels}
            none="The protocol has none."
            columns={{
              Name: (channel) => channel.name,
              Qualities: ({ qualities: { reliable, order, window } }) =>
                `${reliable ? 'reliable' : 'best effort'}, ${order}, window ${window}`,
              'Most unread': ({ receivers }) => receivers.reduce((most, one) => Math.max(most, one.unacknowledged), 0),
              Waiting: ({ waiting }) => waiting,
            }}
          />
        </div>
      </Reading>
    </>
  )
}

/** Shows one session and its history. The history is shown even if the session no longer exists. */
export function SessionPage(props: SessionProps) {
  const [acts, setActs] = useState(0)
  return (
    <>
      <SessionState {...props} onAct={() => setActs((before) => before + 1)} />
      {props.clusterVersion === 1 ? (
        <p class="faint">The history can be read after "petrel upgrade".</p>
      ) : (
        <SessionHistory session={props.name} acts={acts} />
      )}
    </>
  )
}
