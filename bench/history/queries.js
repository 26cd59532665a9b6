// Fills a history on the real disk, and times whole queries. A query that answers with a cursor is continued to its end.
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { systemClock } from '#src/base/clock.js'
import { searchHistory } from '#src/service/history/search.js'
import { DEFAULT_HISTORY, HistoryStore } from '#src/service/history/store.js'
import { HistoryFolder } from '#src/storage/history-folder.js'
import { printTable, rounded } from '../support/figures.js'

const MIB = 1024 * 1024

/** There are 100,000 sessions, 1,000 clients and 50 labels. Only the first lock has a rare session, client and label. */
function recordOf(number, at) {
  const lock = number >> 1
  const isRelease = number % 2 === 1
  return {
    at,
    type: isRelease ? 'released' : 'granted',
    sessions: [lock === 0 ? 'lock/rare' : `lock/tenant-${(lock * 7919) % 100_000}`],
    actions: ['lock'],
    client: lock === 0 ? 'rare' : `web-${lock % 1000}:4711`,
    label: lock === 0 ? 'rare' : `job-${lock % 50}`,
    lease: lock % 1000,
    fence: lock,
    waitedMs: lock % 300,
    heldMs: isRelease ? lock % 2000 : null,
    outcome: isRelease ? 'finished' : null,
    token: 'shop',
    operation: null,
    details: null,
  }
}

export async function measureQueries(count) {
  const folder = await mkdtemp(join(tmpdir(), 'petrel-bench-'))
  const files = new HistoryFolder(folder)
  // The size is a little above the default, so that none of the ten million records is trimmed.
  const settings = { ...DEFAULT_HISTORY, maxBytes: 560 * MIB }
  const options = { files, cluster: 'bench', settings, clock: systemClock, wallClock: Date.now, logger: console }
  const store = await HistoryStore.open(options)
  try {
    const began = Date.now() - count
    for (let number = 0; number < count; number++) {
      store.add(recordOf(number, began + number), store.lastIndex + 1, began + number)
      if (number % 10 === 9) store.finishEntry(store.lastIndex + 1)
      if (number % 20_000 === 19_999) await store.flush()
    }
    while (store.logs.grants.segments.some(({ isClosed, keyBytes }) => isClosed && keyBytes === null)) {
      await store.flush()
      await new Promise((resolve) => setTimeout(resolve, 100))
    }
    const { diskBytes, gaps } = store.logs.grants
    console.log(`${rounded(count)} records take ${rounded(diskBytes / MIB)} MiB, with ${gaps.length} gaps`)
    const rows = [['query', 'records', 'ms', 'CPU ms', 'longest pause of the event loop, ms']]
    for (const [name, filter] of Object.entries({
      'the newest records': {},
      'one of 100,000 sessions': { session: 'lock/tenant-5' },
      'a rare session': { session: 'lock/rare' },
      'a rare client': { client: 'rare' },
      'a rare label': { label: 'rare' },
      'an absent session': { session: 'lock/none' },
      'an absent type': { recordType: 'lease-lost' },
      'the oldest minute': { until: began + 60_000 },
      'a common client and a common label that never meet': { client: 'web-1:4711', label: 'job-2' },
      'a token that covers nothing': { scope: { kind: 'read', prefixes: ['none'] } },
    }))
      rows.push([name, ...(await time(store, filter)).map(rounded)])
    printTable(rows)
  } finally {
    await store.close()
    await rm(folder, { recursive: true })
  }
}

async function time(store, filter) {
  const delays = monitorEventLoopDelay({ resolution: 1 })
  delays.enable()
  const began = performance.now()
  const cpuBefore = process.cpuUsage()
  let found = 0
  for (let floor = { index: store.lastIndex + 1, ordinal: 0 }; floor.index > 0 && found < 100;) {
    const search = { scope: { kind: 'admin' }, ...filter, before: `${floor.index}-${floor.ordinal}` }
    const page = await searchHistory(store, search, { budgetMs: 600, date: Date.now() })
    found += page.records.length
    floor = page.floor
  }
  delays.disable()
  const { user, system } = process.cpuUsage(cpuBefore)
  return [found, performance.now() - began, (user + system) / 1000, delays.max / 1e6]
}
