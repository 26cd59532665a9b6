import { useEffect, useRef } from 'preact/hooks'
import { GroupPage, GroupsPage } from './pages/groups.js'
import { LimitsPage } from './pages/limits.js'
import { OverviewPage } from './pages/overview.js'
import { RunPage } from './pages/run.js'
import { RunsPage } from './pages/runs.js'
import { SchedulePage, SchedulesPage } from './pages/schedules.js'
import { SessionPage } from './pages/session.js'
import { WorklistPage } from './pages/worklist.js'
import { useClusterStatus } from './cluster-status.js'
import { summaryOf } from './health.js'
import { Badge } from './parts/badge.js'
import { Notices } from './parts/notices.js'
import { PersonContext, useTypedName } from './parts/person.js'
import { Questions } from './parts/question.js'
import { hrefOf, useRoute } from './route.js'

const SECTIONS = {
  cluster: 'Cluster',
  limits: 'Limits',
  runs: 'Runs',
  schedules: 'Schedules',
  worklist: 'Worklist',
  groups: 'Groups',
}

/** Shows the header, the notices and the page that the address names. */
export function Shell({ signOut }: { signOut?: () => void }) {
  const { page, name } = useRoute()
  // The status is read here, so that the plots keep their history while other pages are open.
  const status = useClusterStatus()
  const [person, rename] = useTypedName()
  const main = useRef<HTMLElement>(null)
  const section = Object.hasOwn(SECTIONS, page) ? (page as keyof typeof SECTIONS) : 'cluster'
  const address = hrefOf(section, name)
  const firstAddress = useRef<string | undefined>(address)
  useEffect(() => {
    document.title = `${name ?? SECTIONS[section]} · Petrel`
    if (address === firstAddress.current) return
    firstAddress.current = undefined
    main.current?.focus()
  }, [address])
  const summary = summaryOf(status)
  const versions = status.value?.nodes.flatMap((node) => node.clusterVersion ?? []) ?? []
  const clusterVersion = versions.length > 0 ? Math.max(...versions) : undefined
  const pages = {
    cluster: () =>
      name === undefined ? (
        <OverviewPage status={status} />
      ) : (
        <SessionPage name={name} clusterVersion={clusterVersion} />
      ),
    limits: () => <LimitsPage />,
    runs: () => (name === undefined ? <RunsPage /> : <RunPage id={name} />),
    schedules: () => (name === undefined ? <SchedulesPage /> : <SchedulePage name={name} />),
    worklist: () => <WorklistPage role={name} />,
    groups: () => (name === undefined ? <GroupsPage /> : <GroupPage name={name} />),
  }
  return (
    <PersonContext value={person.trim()}>
      <header>
        <strong class="brand">Petrel</strong>
        <nav aria-label="Sections">
          {Object.entries(SECTIONS).map(([key, title]) => (
            <a href={hrefOf(key)} aria-current={key === section ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <span role="status">
          <Badge tone={summary.tone}>{summary.label}</Badge>
        </span>
        <label class="row">
          Your name <input value={person} size={12} onInput={(event) => rename(event.currentTarget.value)} />
        </label>
        {signOut && <button onClick={signOut}>Sign out</button>}
      </header>
      <main ref={main} tabIndex={-1}>
        <div key={address}>{pages[section]()}</div>
      </main>
      <Questions />
      <Notices />
    </PersonContext>
  )
}
