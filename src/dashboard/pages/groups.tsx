import type { GroupSummary, ParkedMessage } from 'petrel'
import { useState } from 'preact/hooks'
import { counted } from '../format.js'
import { useClient, useLive } from '../live.js'
import { Badge, State } from '../parts/badge.js'
import { Action, useAction } from '../parts/forms.js'
import { notifyFailure } from '../parts/notices.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { MAX_ROWS, Table } from '../parts/table.js'
import { LongText, Value } from '../parts/value.js'
import { hrefOf } from '../route.js'

const primariesOf = ({ instances }: GroupSummary): string[] =>
  instances.filter(({ role }) => role === 'primary').map(({ name }) => name)

/** The list leaves out a very long body, so that is read only when the user asks for it. */
function ParkedBody({ group, message }: { group: string; message: ParkedMessage }) {
  const client = useClient()
  const [read, setRead] = useState<Pick<ParkedMessage, 'body' | 'json'>>()
  const { busy, run } = useAction((error) => notifyFailure(`Read message ${message.id}`, error))
  const { body, json } = read ?? message
  if (json !== undefined) return <LongText text={json} isCode />
  if (body !== undefined) return <Value of={body} />
  return (
    <button aria-disabled={busy} onClick={() => run(() => client.getParkedBody(group, message.id).then(setRead))}>
      Read the long body
    </button>
  )
}

/** Lists the groups with their primaries and backlogs. */
export function GroupsPage() {
  const live = useLive((client) => client.listGroups({ limit: MAX_ROWS }), [])
  const { value = [] } = live
  return (
    <>
      <h1>Groups</h1>
      <Reading of={live}>
        <Table
          title={value.length < MAX_ROWS ? 'Resiliency groups' : `The first ${MAX_ROWS} resiliency groups`}
          rows={value}
          keyOf={({ name }) => name}
          none={'There are none. "petrel group create" makes one.'}
          columns={{
            Group: ({ name }) => <a href={hrefOf('groups', name)}>{name}</a>,
            Topics: ({ settings }) => settings.topics.join(', '),
            Primary: (group) =>
              primariesOf(group).join(', ') || <Badge tone={group.pending > 0 ? 'bad' : 'off'}>none</Badge>,
            Standbys: (group) => group.instances.length - primariesOf(group).length,
            Backlog: ({ pending }) => pending,
            Parked: ({ parked }) => (parked > 0 ? <Badge tone="bad">{counted(parked)}</Badge> : 0),
          }}
        />
      </Reading>
    </>
  )
}

/** Shows one group: its instances, its slots and its parked messages. */
export function GroupPage({ name }: { name: string }) {
  const client = useClient()
  const pager = usePager('parked', Number)
  const after = pager.cursor
  const live = useLive(
    (reader) => Promise.all([reader.getGroup(name), reader.listParked(name, { after, limit: PAGE_SIZE + 1 })]),
    [name, after],
  )
  const { value, refresh } = live
  const [group, parked = []] = value ?? []
  return (
    <>
      <div class="bar">
        <h1>{name}</h1>
        {group && (
          <span class="faint">
            {group.settings.topics.join(', ')} · backlog {counted(group.pending)} · parked {counted(group.parked)}
            {group.settings.prefetch !== undefined && ` · prefetch ${counted(group.settings.prefetch)}`}
          </span>
        )}
      </div>
      <Reading of={live}>
        {group && (
          <>
            <div class="pair">
              <Table
                title="Instances"
                rows={group.instances}
                none="None has joined."
                columns={{
                  Name: (instance) => instance.name,
                  Site: ({ site }) => site,
                  Role: ({ role, silent }) => (silent ? <Badge tone="bad">silent</Badge> : <State of={role} />),
                }}
              />
              <Table
                title="Slots"
                rows={group.slots}
                none=""
                columns={{
                  Primary: ({ instance }) => instance ?? 'none',
                  Claimed: ({ claimed }) => claimed,
                  State: ({ state }) => <Value of={state} />,
                }}
              />
            </div>
            <Table
              title="Parked messages"
              rows={parked.slice(0, PAGE_SIZE)}
              keyOf={({ id }) => id}
              none="There are none."
              columns={{
                Id: ({ id }) => `${id}`,
                Topic: ({ topic }) => topic,
                Body: (message) => <ParkedBody group={name} message={message} />,
                Attempts: ({ attempts }) => attempts,
                Cause: ({ cause, unmatched }) => (
                  <>
                    {unmatched && <Badge tone="waiting">emitted by this group</Badge>} <LongText text={cause} />
                  </>
                ),
                'For an admin': ({ id, unmatched }) => (
                  <div class="row">
                    <Action
                      act={() => client.resendParked(name, [id])}
                      done={`Message ${id} was resent. If it fails again, it returns to this list.`}
                      question={`Resend message ${id} to ${unmatched ? 'the groups that now match its topic' : name}?`}
                      onDone={refresh}
                    >
                      Resend
                    </Action>
                    <Action
                      act={() => client.discardParked(name, [id])}
                      done={`Message ${id} was discarded.`}
                      question={`Delete message ${id}?`}
                      onDone={refresh}
                    >
                      Discard
                    </Action>
                  </div>
                ),
              }}
            >
              {pager.buttons(parked, ({ id }) => id)}
            </Table>
          </>
        )}
      </Reading>
    </>
  )
}
