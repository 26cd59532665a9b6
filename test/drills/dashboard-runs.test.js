import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { answer, buttonOf, checkLayout, figureOf, launchBrowser, NEEDS_BROWSER } from '../support/browser.js'
import { openPage, rowOf } from '../support/browser.js'
import { upTo } from '../support/messaging.js'
import { clientOf, startCluster } from '../support/real.js'

const ODD = '<img src=x onerror="throw 1">'
const LONG = `${'A line that goes on. '.repeat(20)}The end.`
const quiet = { onError: () => undefined }
const fail = (message) => Promise.reject(Object.assign(new Error(message), { name: 'NonRetryableError' }))

t.test('the dashboard shows and operates runs, schedules and groups', NEEDS_BROWSER, async (t) => {
  const [cluster, browser] = await Promise.all([startCluster(t, { size: 1 }), launchBrowser(t)])
  const client = await clientOf(t, cluster.endpoints)
  const open = (t, hash) => openPage(t, browser, `http://${cluster.endpoints[0]}/${hash}`)
  const lastEventOf = async (id, type) => (await client.getRun(id)).history.findLast((event) => event.type === type)
  async function act(page, where, button, fields) {
    await buttonOf(where, button).click()
    await answer(page, fields)
  }

  await t.test('a run says what each task waits for, and can be signalled, paused and migrated', async (t) => {
    const tasks = {
      ship: { forEach: 'input.parcels', concurrency: 3 },
      pickup: { waitFor: ODD, timeout: '3d' },
      track: { until: 'output.track.delivered', every: '1h' },
      rest: { sleep: '30d' },
      bill: { run: 'invoice' },
      approve: { user: 'manager' },
      close: { after: ['ship', 'rest'] },
    }
    await client.deployWorkflow({ workflow: 'invoice', tasks: { send: {} } })
    await client.deployWorkflow({ workflow: 'order', uses: { lock: 'customer-7' }, tasks })
    const ship = ({ index }) => (index === 2 ? fail(`no address ${ODD}`) : `parcel ${index}`)
    await client.work({ ship, track: () => ({ delivered: false }) }, quiet)
    await client.startRun('order', { id: 'order-7', input: { parcels: upTo(4), note: LONG } })
    const page = await open(t, '#runs?name=order-7')
    const task = (text) => rowOf(page, 'Tasks', text)
    for (const text of [
      /3 of 4 items done, 1 open, 1 with an incident/,
      `Waits for the signal ${ODD} until`,
      /next iteration begins on .*Iteration 2.*"delivered":false/,
      /Sleeps until \w+/,
      /Waits for ship, rest/,
    ])
      await task(text).waitFor()
    await buttonOf(page, 'Show the items').click()
    await rowOf(page, 'Items of ship', `no address ${ODD}`).waitFor()
    await rowOf(page, 'Incidents', 'ship[2]').waitFor()
    await figureOf(page, 'rest: sleeping').waitFor()
    await checkLayout(t, page, 'run')
    await buttonOf(rowOf(page, 'Values', 'input'), 'Show all').click()
    await rowOf(page, 'Values', LONG).waitFor()

    await act(page, page, 'Pause', { 'Who acts': 'ann', Why: 'the carrier is down' })
    t.match(await lastEventOf('order-7', 'paused'), { by: 'ann', cause: 'the carrier is down' })
    await act(page, page, 'Send the signal', { Body: '{"tracking":"X1"}' })
    await page.getByText(`${ODD} (1)`).waitFor()
    await act(page, page, 'Resume')
    await rowOf(page, 'Values', /output of pickup.*"X1"/).waitFor()
    await act(page, page, 'Reassign', { 'To whom': 'bob' })
    await task('Claimed by bob').waitFor()
    await act(page, page, 'Complete', { Output: '"by hand"' })
    await task('4 of 4 items done').waitFor()

    const deploy = (changed) =>
      client.deployWorkflow({ workflow: 'order', uses: { lock: 'customer-7' }, tasks: { ...tasks, ...changed } })
    await deploy({ approve: {} })
    await buttonOf(page, 'Migrate').click()
    await page.getByText(/cannot be migrated now.*approve/).waitFor()
    t.equal(await buttonOf(page.getByRole('dialog'), 'Migrate').count(), 0)
    await checkLayout(t, page, 'migration')
    await buttonOf(page, 'Close').click()
    await deploy({ thank: { after: 'close' } })
    await act(page, page, 'Migrate')
    await task('Waits for close').waitFor()

    await task('Its child run').getByRole('link').click()
    await task('Waits for a worker').waitFor()
    await page.getByRole('link', { name: 'order-7' }).click()
    await act(page, page, 'Cancel the run', { Why: 'a duplicate' })
    await task(/thank\s*stopped/).waitFor()
    t.match(await (await client.getRun('order-7')).result(), { status: 'cancelled', cause: 'a duplicate' })
    t.equal(await page.locator('img').count(), 0)
  })

  await t.test('a failed run shows its undoing and what was not undone, and can be restarted', async (t) => {
    const tasks = { charge: { undo: 'refund' }, pack: { after: 'charge' }, refund: {} }
    await client.deployWorkflow({ workflow: 'sale', tasks })
    await client.work({ charge: () => 12, pack: () => fail('no boxes'), refund: () => fail('no bank') }, quiet)
    await client.startRun('sale', { id: 'sale-1' })
    const page = await open(t, '#runs?name=sale-1')
    await act(page, page, 'Retry', { 'Who acts': 'cy', Why: 'boxes came' })
    t.match(await lastEventOf('sale-1', 'retried'), { by: 'cy', cause: 'boxes came' })
    await page.reload()
    await act(page, page, 'Fail')
    await page.getByText('The run has been stopped').waitFor()
    await buttonOf(rowOf(page, 'Incidents', 'no bank'), 'Fail').click()
    await page.getByRole('dialog', { name: 'Give up refund of the run sale-1?' }).waitFor()
    await answer(page)
    await page.getByText('their effects remain: charge').waitFor()
    await checkLayout(t, page, 'not-undone')
    await act(page, page, 'Restart')
    await act(page, page, 'Complete')
    t.equal((await (await client.getRun('sale-1')).result()).status, 'done')
  })

  await t.test("incidents have pages and a filter, and a person's incident has its form", async (t) => {
    const approve = { user: 'manager', when: 'input.price > 100', form: { note: 'string', amount: 'number' } }
    await client.deployWorkflow({ workflow: 'claim', tasks: { approve } })
    await client.startRun('claim', { id: 'sound', input: { price: 200 } })
    await Promise.all(upTo(50).map((n) => client.startRun('claim', { id: `claim-${n}` })))
    await client.startRun('claim', { id: 'last-claim' })
    const page = await open(t, '#runs')
    await buttonOf(page.locator('section', { hasText: 'Incidents' }), 'Next').click()
    await page.getByLabel('Status').selectOption('incident')
    const latest = page.locator('section', { hasText: 'Latest runs' })
    await buttonOf(latest, 'Next').click()
    await eventually(async () => (await rowOf(page, 'Latest runs', 'claim').count()) === 1)
    await rowOf(page, 'Incidents', 'last-claim').waitFor()
    await checkLayout(t, page, 'runs')
    await buttonOf(rowOf(page, 'Incidents', 'last-claim'), 'Complete').click()
    for (const [label, text] of Object.entries({ note: '  ', amount: '5', 'Who acts': 'ann' }))
      await page.getByLabel(label).fill(text)
    await page.keyboard.press('Enter')
    await page.getByRole('alert').getByText('note is required').waitFor()
    await checkLayout(t, page, 'incident-form')
    await answer(page, { note: 'fine' })
    t.same((await client.getRun('last-claim')).output, { approve: { note: 'fine', amount: 5 } })
  })

  await t.test('a worklist has pages, and an error goes with its cause', async (t) => {
    const long = 'check_the_customers_address_against_the_register_of_companies_and_the_list_of_sanctions'
    const tasks = { [long]: { sleep: 0 }, sign: { after: long, user: 'clerk', form: { note: 'string' } } }
    await client.deployWorkflow({ workflow: 'signing', tasks })
    await Promise.all(upTo(50).map((n) => client.startRun('signing', { id: `signing-${n}` })))
    await eventually(async () => (await client.worklist('clerk')).length === 50)
    await client.startRun('signing', { id: 'last-signing', input: { note: LONG } })
    const page = await open(t, '#worklist?name=clerk')
    await buttonOf(page, 'Next').click()
    await page.getByText('last-signing').click()
    t.equal(await page.locator('details').count(), 1)
    await page.getByLabel('note').fill(' ')
    await buttonOf(page, 'Complete').click()
    await page.getByRole('alert').getByText('Give your name first').waitFor()
    await page.getByLabel('Your name').fill('ann')
    await page.getByRole('alert').waitFor({ state: 'detached' })
    await buttonOf(page, 'Complete').click()
    await page.getByRole('alert').getByText('note is required').waitFor()
    await checkLayout(t, page, 'worklist')
    await page.getByLabel('note').fill('signed')
    await page.getByRole('alert').waitFor({ state: 'detached' })
    await page.keyboard.press('Enter')
    await page.getByText('saved', { exact: true }).waitFor()
  })

  await t.test('a schedule shows its ticks and its error, and can be paused, triggered and deleted', async (t) => {
    for (const workflow of ['report', 'purge']) await client.deployWorkflow({ workflow, tasks: { write: {} } })
    const timing = { cron: '30 2 29 2 *', timezone: 'Europe/Berlin' }
    await client.createSchedule({ name: ODD, workflow: 'report', input: { region: 'eu' }, ...timing })
    await client.createSchedule({ name: 'cleanup', workflow: 'purge', every: '1s', overlap: 'allow' })
    await client.deployWorkflow({ workflow: 'purge', input: { days: 'integer' }, tasks: { write: {} } })
    const page = await open(t, '#schedules')
    const row = rowOf(page, 'Schedules', ODD)
    await rowOf(page, 'Schedules', /cleanup.*failing.*input.days/).waitFor()
    await act(page, row, 'Trigger')
    await row.filter({ hasText: /Europe\/Berlin.*active.*Feb.*running/ }).waitFor()
    await checkLayout(t, page, 'schedules')
    await act(page, row, 'Pause')
    t.equal((await client.getSchedule(ODD)).state, 'paused')
    await act(page, rowOf(page, 'Schedules', 'cleanup'), 'Delete')
    await row.getByRole('link').last().click()
    await page.locator('dd', { hasText: 'triggered by hand' }).getByRole('link').click()
    await act(page, page, 'Resume')
    await page.getByText('active', { exact: true }).waitFor()
    await checkLayout(t, page, 'schedule')
    t.match(await client.listSchedules(), { length: 1, 0: { name: ODD, state: 'active' } })
  })

  await t.test('a parked body can be read in full, and a resend says that it happened', async (t) => {
    await client.createGroup({ group: 'mail', topics: ['mail'], attempts: 1 })
    await client.joinGroup('mail', { name: 'sender', handle: () => fail('the mailbox is full'), ...quiet })
    await client.publish('mail', { text: LONG })
    const page = await open(t, '#groups?name=mail')
    await buttonOf(page, 'Show all').waitFor()
    await checkLayout(t, page, 'group')
    await buttonOf(page, 'Show all').click()
    await rowOf(page, 'Parked messages', LONG).waitFor()
    await buttonOf(page, 'Resend').click()
    await page.getByText(/Message \d+ was resent/).waitFor()
    await client.publish('mail', `${'x '.repeat(50_000)}last words`)
    await buttonOf(page, 'Read the long body').click()
    await buttonOf(rowOf(page, 'Parked messages', 'x x x'), 'Show all').click()
    await rowOf(page, 'Parked messages', 'last words').waitFor()
    const { id } = (await client.listParked('mail')).at(-1)
    const parts = await (await fetch(`http://${cluster.endpoints[0]}/v1/groups/mail/parked/${id}/body`)).json()
    t.match(JSON.parse(parts.map(({ text }) => text).join('')), /x last words$/)
    await page.getByRole('link', { name: 'Groups' }).click()
    await page.getByText('was resent').waitFor({ state: 'detached' })
    await rowOf(page, 'Resiliency groups', 'sender').waitFor()
    await checkLayout(t, page, 'groups')
  })

  await t.test('an error about an outage says so once the outage is over', async (t) => {
    const page = await open(t, '#schedules')
    await buttonOf(page, 'Pause').click()
    await cluster.kill('n1')
    await buttonOf(page.getByRole('dialog'), 'Pause').click()
    await page.getByRole('dialog').getByRole('alert').waitFor()
    await cluster.serve('n1')
    await page.getByText('The cluster answers again').waitFor()
    await answer(page)
    t.equal((await client.getSchedule(ODD)).state, 'paused')
  })
})
