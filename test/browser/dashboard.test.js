import { readFile } from 'node:fs/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { answer, figureOf, launchBrowser, NEEDS_BROWSER, openPage, rowOf } from '../support/browser.js'
import { upTo } from '../support/messaging.js'
import { clientOf, startCluster } from '../support/real.js'

const ODD = `<img src=x onerror="throw 1">&amp; #?%/"\\`

t.test('the dashboard', NEEDS_BROWSER, async (t) => {
  const [cluster, browser] = await Promise.all([startCluster(t), launchBrowser(t)])
  const client = await clientOf(t, cluster.endpoints)
  const open = (t, hash = '', at = cluster.endpoints[0]) => openPage(t, browser, `http://${at}/${hash}`)

  await t.test('shows the nodes and their traffic, and pages through sessions by keyboard', async (t) => {
    const grants = await Promise.all(upTo(120, 100).map((n) => client.lock(`job-${n}`).acquire()))
    const page = await open(t)
    await rowOf(page, 'Nodes', await cluster.settled())
      .filter({ hasText: /leader.*healthy/ })
      .waitFor()
    await rowOf(page, 'Sessions', 'lock/job-149').waitFor()
    t.equal(await rowOf(page, 'Sessions', 'lock/').count(), 50)
    await page.getByLabel('Find a session').focus()
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key)
    await rowOf(page, 'Sessions', 'lock/job-150').waitFor()
    await page.getByLabel('Find a session').fill('-217')
    await rowOf(page, 'Sessions', 'lock/job-217').waitFor()
    await page.keyboard.press('Tab')
    await page.keyboard.press('Enter')
    await figureOf(page, 'lock: 1 running').waitFor()
    await page.goBack()
    await eventually(async () => {
      await client.lock('traffic').fire()
      return /Latency\s*[\d.]+ ms/.test(await page.locator('main').innerText())
    })
    await Promise.all(grants.map((grant) => grant.release()))
  })

  await t.test("draws a session live, with users' text as text, and lets an admin revoke and resolve", async (t) => {
    const actions = { [`do ${ODD}`]: { hold: ODD, onAbort: 'park' } }
    await client.createSession(ODD, { protocol: ODD, places: { [ODD]: 1 }, actions, channels: { [ODD]: {} } })
    const me = await client.enroll(ODD, { name: `who ${ODD}` })
    const page = await open(t)
    await page.getByRole('link', { name: ODD }).click()
    await figureOf(page, `${ODD}: ●`).waitFor()
    await figureOf(page, `do ${ODD}: enabled`).waitFor()
    const first = await me.action(`do ${ODD}`).acquire()
    const second = me.action(`do ${ODD}`).acquire({ label: 'next' })
    await figureOf(page, `${ODD}: 0`).waitFor()
    await rowOf(page, 'Waiters', /next.*has 0 tokens and needs 1; held by/).waitFor()
    await first.abort()
    await figureOf(page, `do ${ODD}: 1 parked`).waitFor()
    await page.getByRole('button', { name: 'Roll back', exact: true }).click()
    const { signal } = await second
    await rowOf(page, 'Holders', 'next').getByRole('button', { name: 'Revoke and roll back' }).click()
    await eventually(() => signal.aborted)
    t.equal(signal.reason.code, 'REVOKED')
    t.equal(await page.locator('img').count(), 0)
  })

  await t.test("shows a group's primary and backlog, and resends a parked message", async (t) => {
    await client.createGroup({ group: 'orders', topics: ['orders'], attempts: 1 })
    let failing = true
    const handle = () => (failing ? Promise.reject(new Error(ODD)) : 'handled')
    await client.joinGroup('orders', { name: 'consumer-1', handle, onError: () => undefined })
    await client.publish('orders', { amount: 7 })
    const page = await open(t, '#groups')
    await rowOf(page, 'Resiliency groups', 'consumer-1').getByRole('link').click()
    const parked = rowOf(page, 'Parked messages', ODD)
    await parked.waitFor()
    failing = false
    await parked.getByRole('button', { name: 'Resend' }).click()
    await rowOf(page, 'Slots', '"handled"').waitFor()
    t.equal((await client.getGroup('orders')).parked, 0)
  })

  await t.test('a nurse completes a run though the leader, which served the page, is killed', async (t) => {
    await client.deployWorkflow(await readFile('examples/immunization/immunization.yaml', 'utf8'))
    const nothing = () => undefined
    const record_dose = { prepare: ({ output }) => output.vaccinate.lot, commit: nothing, rollback: nothing }
    const discharge = () => Promise.reject(Object.assign(new Error('no bed'), { name: 'NonRetryableError' }))
    await client.work({ fetch_record: nothing, check_coverage: nothing, record_dose, discharge }, { onError: nothing })
    const leader = await cluster.settled()
    const page = await open(t, '#worklist', cluster.node(leader).endpoint.replace('127.0.0.1', 'localhost'))
    await page.getByLabel('Your name').fill('nurse-1')
    await page.getByRole('link', { name: 'clerk' }).click()
    const run = await client.startRun('immunization', { id: 'visit-1' })
    const card = (task, id = 'visit-1') => page.locator('details', { hasText: `${task} in ${id}` })
    await card('admit').locator('summary').press('Enter')
    await card('admit').getByLabel('name').fill(ODD)
    await card('admit').getByLabel('born').fill('2020-02-29')
    await client.startRun('immunization', { id: 'visit-2' })
    await card('admit', 'visit-2').locator('summary').click()
    await card('admit', 'visit-2').getByRole('button', { name: 'Claim' }).click()
    await card('admit', 'visit-2').getByText('claimed by nurse-1').waitFor()
    await card('admit').getByLabel('name').press('Enter')
    await page.getByRole('link', { name: 'nurse' }).click()
    await card('review').locator('summary').click()
    await card('review').getByLabel('vaccinate').selectOption('yes')
    await cluster.kill(leader)
    await card('review').getByRole('button', { name: 'Complete' }).click()
    await card('vaccinate').locator('summary').click()
    await card('vaccinate').getByLabel('lot').fill('A-17')
    await card('vaccinate').getByRole('button', { name: 'Complete' }).click()

    await page.getByRole('link', { name: 'Runs' }).click()
    await rowOf(page, 'Latest runs', 'visit-1').getByRole('link').click()
    await figureOf(page, 'discharge: incident').waitFor()
    await page.getByRole('button', { name: 'Complete' }).click()
    await answer(page, { Output: '"by hand"' })
    await figureOf(page, 'discharge: done').waitFor()
    t.match((await run.result()).output, { admit: { born: '2020-02-29' }, record_dose: 'A-17', discharge: 'by hand' })
    t.equal((await run.result()).output.admit.name, ODD)
    t.equal(await rowOf(page, 'History', /done.*nurse-1/).count(), 4)
    await page.getByRole('link', { name: 'Cluster' }).click()
    await rowOf(page, 'Nodes', leader).getByText('unreachable').waitFor()
  })
})
