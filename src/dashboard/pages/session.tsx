import { type Client, PetrelError } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { Graph } from '../graph/graph.js'
import { netOf } from '../graph/net.js'
import { useClient, useLive } from '../live.js'
import { Badge } from '../parts/badge.js'
import { Holders } from '../parts/holders.js'
import { RateUse } from '../parts/rate.js'
import { Reading } from '../parts/reading.js'
import { MAX_ROWS, Table } from '../parts/table.js'
import { Waiters } from '../parts/waiters.js'

/** Resolves to null if there is no such session. The session of a recipe exists only while it is in use. */
async function read(client: Client, name: string) {
  try {
    const limits = { participants: MAX_ROWS, holders: MAX_ROWS, waiters: MAX_ROWS }
    const [view, channels] = await Promise.all([client.getSession(name, limits), client.listChannels(name)])
    return { view, channels }
  } catch (error) {
    if (error instanceof PetrelError && error.code === 'NOT_FOUND') return null
    throw error
  }
}

/** Shows one session: its net, holders, waiters, participants and channels. */
export function SessionPage({ name, clusterVersion }: { name: string; clusterVersion: number | undefined }) {
  const client = useClient()
  const live = useLive((reader) => read(reader, name), [name])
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
        <Holders
          session={name}
          holders={view.holders}
          total={view.counts.holders}
          clusterVersion={clusterVersion}
          onDone={refresh}
        />
        <Waiters session={name} waiters={view.waiters} total={view.counts.waiters} onDone={refresh} />
        <div class="pair">
          <Table
            title="Participants"
            rows={view.participants}
            total={view.counts.participants}
            none="Nobody is enrolled."
            columns={{ Name: (one) => one.name, Role: ({ role }) => role }}
          />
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
