import { useEffect, useRef } from 'preact/hooks'
import { GroupPage, GroupsPage } from './pages/groups.js'
import { OverviewPage } from './pages/overview.js'
import { RunPage } from './pages/run.js'
import { RunsPage } from './pages/runs.js'
import { SessionPage } from './pages/session.js'
import { WorklistPage } from './pages/worklist.js'
import { usePulse } from './pulse.js'
import { Badge } from './parts/badge.js'
import { hrefOf, useRoute } from './route.js'

const SECTIONS = { cluster: 'Cluster', runs: 'Runs', worklist: 'Worklist', groups: 'Groups' }

export function Shell({ signOut }: { signOut?: () => void }) {
  const { page, name } = useRoute()
  // Here, so that the plots keep their history while other pages are open.
  const pulse = usePulse()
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
  const { leader } = pulse.value ?? {}
  const pages = {
    cluster: () => (name === undefined ? <OverviewPage pulse={pulse} /> : <SessionPage name={name} />),
    runs: () => (name === undefined ? <RunsPage /> : <RunPage id={name} />),
    worklist: () => <WorklistPage role={name} />,
    groups: () => (name === undefined ? <GroupsPage /> : <GroupPage name={name} />),
  }
  return (
    <>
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
          {pulse.error !== undefined ? (
            <Badge tone="bad">no node answers</Badge>
          ) : leader === null ? (
            <Badge tone="bad">no leader</Badge>
          ) : (
            leader !== undefined && <Badge tone="good">{leader} leads</Badge>
          )}
        </span>
        {signOut && <button onClick={signOut}>Sign out</button>}
      </header>
      <main ref={main} tabIndex={-1}>
        <div key={address}>{pages[section]()}</div>
      </main>
    </>
  )
}
