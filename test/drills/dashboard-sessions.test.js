// The dashboard's overview, limits and sessions, as an operator uses them. SESSIONS sets the number of held locks.
import { appendFile } from 'node:fs/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { buttonOf, checkLayout, launchBrowser, NEEDS_BROWSER, openPage, rowOf } from '../support/browser.js'
import { upTo } from '../support/messaging.js'
import { clientOf, startCluster } from '../support/real.js'

const SESSIONS = Number(process.env.SESSIONS ?? 120)
const ODD = `<img src=x onerror="throw 1">&amp; #?%`
const ignore = () => undefined

t.test('the dashboard shows who holds and waits, since when, and what has happened', NEEDS_BROWSER, async (t) => {
  const [cluster, browser] = await Promise.all([startCluster(t, { size: 1 }), launchBrowser(t)])
  const named = (name) => clientOf(t, cluster.endpoints, { name, ttl: '10m', retryFor: '60s' })
  const [web, batch, cron] = await Promise.all(['web-3:4711', 'Batch-Host:88', `cron ${ODD}`].map(named))
  const open = (t, hash = '') => openPage(t, browser, `http://${cluster.endpoints[0]}/${hash}`)
  const openSession = (t, name) => open(t, `#cluster?name=${name}`)
  const press = (page, title, button) =>
    buttonOf(page.locator('section', { has: page.getByRole('heading', { name: title }) }), button).press('Enter')
  const hasRows = (page, table, count) =>
    eventually(
      async () => (await page.getByRole('table', { name: table }).locator('tbody tr').count()) === count,
      60_000,
    )

  for (let from = 0; from < SESSIONS; from += 1000) {
    const names = upTo(Math.min(1000, SESSIONS - from), from).map((n) => `job-${String(n).padStart(6, '0')}`)
    await Promise.all(names.map((name) => batch.lock(name).acquire()))
  }
  const report = await web.lock('report').acquire({ label: 'Nightly Report' })
  cron.lock('report').acquire({ label: ODD }).catch(ignore)
  await eventually(async () => (await web.getSession('lock/report')).waiters.length === 1)

  await t.test('the overview begins with the stuck session, its holder and the age of the hold', async (t) => {
    const page = await open(t)
    const stuck = page.getByRole('table').first().getByRole('row').filter({ hasText: 'lock/report' })
    await stuck.getByText('web-3:4711').waitFor()
    const { holders, waiters } = await web.getSession('lock/report')
    const age = stuck.locator('[data-heading="Longest hold"] time')
    t.equal(await age.getAttribute('datetime'), holders[0].since)
    t.match(await age.innerText(), /^\d+(ms|s|m\d\ds)$/)
    await rowOf(page, 'Nodes', 'healthy').waitFor()
    await checkLayout(t, page, 'overview')
    await stuck.getByRole('link').click()
    t.equal(await rowOf(page, 'Holders', 'web-3:4711').locator('time').getAttribute('datetime'), holders[0].since)
    t.equal(await rowOf(page, 'Waiters', `cron ${ODD}`).locator('time').getAttribute('datetime'), waiters[0].since)
    await rowOf(page, 'History', /granted.*Nightly Report.*web-3:4711/).waitFor()
    await checkLayout(t, page, 'session')
    t.equal(await page.locator('img').count(), 0)
  })

  await t.test('a search finds idle sessions, labels and clients, and Back returns to its page', async (t) => {
    await web.createSession('Idle-Room', { protocol: 'room', places: { seat: 1 }, actions: { sit: { hold: 'seat' } } })
    const page = await open(t)
    const search = page.getByLabel('Find a session')
    for (const [text, name] of [
      [' nightly REPORT ', 'lock/report'],
      ['idle-room', 'Idle-Room'],
      [ODD, 'lock/report'],
    ]) {
      await search.fill(text)
      await rowOf(page, 'Sessions', name).waitFor()
      await hasRows(page, 'Sessions', 1)
    }
    await page.reload()
    t.equal(await search.inputValue(), ODD)
    await search.fill('batch-host ')
    await press(page, 'Sessions', 'Next')
    await rowOf(page, 'Sessions', 'job-000050').getByRole('link').click()
    await rowOf(page, 'Holders', 'Batch-Host:88').waitFor()
    await page.goBack()
    await rowOf(page, 'Sessions', 'job-000050').waitFor()
    t.equal(await search.inputValue(), 'batch-host ')
    await press(page, 'Sessions', 'Previous')
    await rowOf(page, 'Sessions', 'job-000049').waitFor()
  })

  await t.test("limits show their use, and a session has pages and each fair key's share", async (t) => {
    const gpu = web.semaphore('gpu', { permits: 210 })
    await Promise.all(upTo(210).map((n) => gpu.acquire({ label: `held-${n}.`, fair: n < 140 ? 'acme' : ODD })))
    for (const n of upTo(60)) gpu.acquire({ label: `queued-${n}.`, fair: 'acme' }).catch(ignore)
    const page = await open(t, '#limits')
    await rowOf(page, 'Limits', /semaphore\/gpu\s*210 of 210\s*60/).waitFor()
    const first = rowOf(page, 'Limits', '/').first()
    t.match(await first.innerText(), 'lock/report')
    await checkLayout(t, page, 'limits')
    await page.getByLabel('Order').selectOption('hold')
    await first.getByText('job-000000').waitFor()
    await buttonOf(page, 'Next').click()
    await first.getByText('job-000050').click()
    await page.getByRole('heading', { name: 'job-000050' }).waitFor()
    await page.goBack()
    await first.getByText('job-000050').waitFor()
    await page.getByLabel('Find a limit').fill('QUEUED-7')
    await first.getByText('semaphore/gpu').click()

    await rowOf(page, 'Fair keys', /acme\s*140 of 210\s*60 of 60/).waitFor()
    for (const n of [50, 100, 150, 200]) {
      await press(page, 'Holders', 'Next')
      await rowOf(page, 'Holders', `held-${n}.`).waitFor()
    }
    await press(page, 'Waiters', 'Next')
    await rowOf(page, 'Waiters', 'queued-59.').waitFor()
    await press(page, 'History', 'Next')
    await rowOf(page, 'History', 'held-189.').waitFor()
    await page.reload()
    await hasRows(page, 'Holders', 10)
    await hasRows(page, 'Waiters', 10)
    await rowOf(page, 'History', 'held-189.').waitFor()
    await checkLayout(t, page, 'semaphore')
  })

  await t.test('a reason links to the sessions that it names', async (t) => {
    const rate = cron.rate(ODD, { limit: 1, per: '1h' })
    await rate.acquire()
    cron
      .all([cron.lock('free'), cron.lock('report'), rate])
      .acquire()
      .catch(ignore)
    const page = await openSession(t, 'lock/free')
    const links = rowOf(page, 'Waiters', 'is held by').getByRole('link')
    await links.getByText('the rate').click()
    await page.getByRole('heading', { name: `rate/${ODD}` }).waitFor()
    await links.getByText('lock/report').click()
    await rowOf(page, 'Holders', `${report.fence}`).getByText('Nightly Report').waitFor()
    t.equal(await page.locator('img').count(), 0)
  })

  await t.test('a revoked grant says what it waits for, and its history outlives the session', async (t) => {
    const grant = await web.lock('ledger').acquire()
    const page = await openSession(t, 'lock/ledger')
    await buttonOf(page, 'Revoke and roll back').click()
    await rowOf(page, 'Holders', /being revoked\s*It waits for its holder to confirm.* It ends by .*\d:\d\d/).waitFor()
    await rowOf(page, 'History', 'force release').waitFor()
    await checkLayout(t, page, 'revoked')
    await grant.release().catch(ignore)
    await page.getByRole('link', { name: 'Cluster' }).click()
    await page.getByLabel('Find a session').fill('lock/ledger')
    await page.getByRole('link', { name: 'the history of lock/ledger' }).click()
    await page.getByText('There is no such session now').waitFor()
    await rowOf(page, 'History', /force release.*browser/).waitFor()
    await rowOf(page, 'History', /released.*web-3:4711.*held/).waitFor()
  })

  await t.test('the history says where it has a gap', async (t) => {
    const [{ name, configFile }] = cluster.nodes
    await cluster.kill(name, 'SIGTERM')
    await appendFile(configFile, 'history: { enabled: false }\n')
    await cluster.serve(name)
    const page = await openSession(t, 'lock/ledger')
    await page.getByText(/Gap: records may be missing .* because the node was not recording/).waitFor()
    await checkLayout(t, page, 'history-gap')
  })
})
