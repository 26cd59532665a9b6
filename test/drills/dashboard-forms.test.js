import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { answer, buttonOf, launchBrowser, NEEDS_BROWSER, openPage, rowOf } from '../support/browser.js'
import { clientOf, startCluster } from '../support/real.js'

const cardOf = (page, id) => page.locator('details', { hasText: `sign in ${id} of` })

async function pointAt(page, button) {
  const { x, y, width, height } = await button.boundingBox()
  await page.mouse.move(x + width / 2, y + height / 2)
}

/** Clicks where the pointer is. The second click of a double click has a `clickCount` of 2. */
async function clickInPlace(page, clickCount = 1) {
  await page.mouse.down({ clickCount })
  await page.mouse.up({ clickCount })
}

t.test("the dashboard's forms and buttons", NEEDS_BROWSER, async (t) => {
  const [cluster, browser] = await Promise.all([startCluster(t, { size: 1 }), launchBrowser(t)])
  const client = await clientOf(t, cluster.endpoints)
  const urlOf = (hash) => `http://${cluster.endpoints[0]}/${hash}`
  const eventsOf = async (id) =>
    (await client.getRun(id)).history.flatMap(({ type, by }) => (by ? `${type} by ${by}` : []))

  /** Starts a run for each id, and opens their items as Ann. The name is that of the workflow and of the role. */
  async function openWorklist(t, name, ids) {
    const form = { note: 'string?', amount: 'number?' }
    await client.deployWorkflow({ workflow: name, tasks: { sign: { user: name, form } } })
    for (const id of ids) await client.startRun(name, { id })
    const page = await openPage(t, browser, urlOf(`#worklist?name=${name}`))
    await page.getByLabel('Your name').fill('ann')
    for (const id of ids) await cardOf(page, id).locator('summary').click()
    await buttonOf(cardOf(page, ids.at(-1)), 'Complete').waitFor()
    return page
  }

  async function completeAs(person, id) {
    const item = client.workItem(id, 'sign', person)
    await item.claim()
    await item.complete({ note: `from ${person}` })
  }

  /** Starts runs whose only task fails at once, and waits for their incidents. */
  async function startFailing(t, name, ids) {
    await client.deployWorkflow({ workflow: name, tasks: { [name]: {} } })
    const fail = () => Promise.reject(Object.assign(new Error('broken'), { name: 'NonRetryableError' }))
    const worker = await client.work({ [name]: fail }, { onError: () => undefined })
    for (const id of ids) {
      await client.startRun(name, { id })
      await eventually(async () => (await client.getRun(id)).incidents === 1)
    }
    await worker.stop()
  }

  await t.test('an item says whether it was saved, completed by somebody else or cancelled', async (t) => {
    const page = await openWorklist(t, 'fates', ['mine', 'taken', 'dropped', 'away'])
    for (const id of ['mine', 'taken', 'dropped', 'away']) await cardOf(page, id).getByLabel('note').fill(`on ${id}`)
    await buttonOf(cardOf(page, 'mine'), 'Complete').click()
    await completeAs('bob', 'taken')
    await (await client.getRun('dropped')).cancel({ by: 'cy', cause: 'a duplicate' })
    await cardOf(page, 'mine').getByText('saved', { exact: true }).waitFor()
    await cardOf(page, 'taken').getByText('completed elsewhere by bob').waitFor()
    await cardOf(page, 'dropped').getByText('its run was cancelled by cy').waitFor()
    t.equal(await cardOf(page, 'mine').getByRole('alert').count(), 0)
    t.match(await cardOf(page, 'taken').innerText(), /was not saved.*on taken/s)
    t.match(await cardOf(page, 'dropped').innerText(), /was not saved.*on dropped.*a duplicate/s)
    t.same((await client.getRun('mine')).output, { sign: { note: 'on mine' } })

    await cardOf(page, 'away').getByRole('link', { name: 'See the run' }).click()
    await page.getByRole('heading', { name: 'away' }).waitFor()
    await completeAs('ann', 'away')
    await page.goBack()
    await cardOf(page, 'away').getByText('completed elsewhere by ann').waitFor()
    t.match(await cardOf(page, 'away').innerText(), /was not saved.*on away/s)
    await buttonOf(page, 'Clear ended items').click()
    await cardOf(page, 'away').waitFor({ state: 'detached' })
    t.equal(await page.locator('details').count(), 0)
  })

  await t.test("with two tabs, the history has the name in each tab's own box", async (t) => {
    const first = await openWorklist(t, 'tabs', ['tab-1', 'tab-2'])
    const [second] = await Promise.all([first.waitForEvent('popup'), first.evaluate('void open(location.href)')])
    await second.getByLabel('Your name').fill('bob')
    await buttonOf(cardOf(second, 'tab-2'), 'Complete').click()
    await cardOf(first, 'tab-2').getByText('completed elsewhere by bob').waitFor()
    await first.reload()
    t.equal(await first.getByLabel('Your name').inputValue(), 'ann')
    await buttonOf(cardOf(first, 'tab-1'), 'Claim').click()
    await cardOf(first, 'tab-1').getByRole('link').click()
    await buttonOf(first, 'Cancel the run').click()
    await answer(first)
    await rowOf(first, 'History', 'cancelled').waitFor()
    t.same(await eventsOf('tab-1'), ['claimed by ann', 'cancelled by ann'])
    t.same(await eventsOf('tab-2'), ['claimed by bob', 'done by bob'])
  })

  await t.test('a second click or key press on Claim keeps the claim', async (t) => {
    const page = await openWorklist(t, 'claims', ['claim-1'])
    await pointAt(page, buttonOf(page, 'Claim'))
    await clickInPlace(page)
    await page.getByText('claimed by ann').waitFor()
    await clickInPlace(page, 2)
    await clickInPlace(page)
    await page.keyboard.press('Enter')
    await buttonOf(page, 'Complete').click()
    await page.getByText('saved', { exact: true }).waitFor()
    t.same(await eventsOf('claim-1'), ['claimed by ann', 'done by ann'])
  })

  await t.test('a click does not complete an item that has moved under the pointer', async (t) => {
    const page = await openWorklist(t, 'shift', ['shift-1', 'shift-2', 'shift-3'])
    const [first, next] = ['shift-1', 'shift-2'].map((id) => buttonOf(cardOf(page, id), 'Complete'))
    const { y } = await first.boundingBox()
    await pointAt(page, first)
    await clickInPlace(page)
    await page.getByText('saved', { exact: true }).waitFor()
    // The worst case is that the next item's button lands exactly where the first one was.
    const distance = (await next.boundingBox()).y - y
    await page.locator('main').evaluate((main, by) => (main.style.marginTop = `${-by}px`), distance)
    await clickInPlace(page, 2)
    await clickInPlace(page)
    await page.getByRole('alert').getByText('that click was ignored').waitFor()
    // The page's calls are applied in order, so this claim comes after any completion that the clicks caused.
    await buttonOf(cardOf(page, 'shift-3'), 'Claim').click()
    await page.getByText('claimed by ann').waitFor()
    t.same(await eventsOf('shift-2'), [])
  })

  await t.test('what was typed survives "See the run" and Back, a reload, and changes to the list', async (t) => {
    const page = await openWorklist(t, 'drafts', ['draft-1'])
    const note = cardOf(page, 'draft-1').getByLabel('note')
    await note.fill('half done')
    await page.getByLabel('Another role').fill('nur')
    await page.getByRole('link', { name: 'See the run' }).click()
    await page.getByRole('heading', { name: 'draft-1' }).waitFor()
    await page.goBack()
    t.equal(await note.inputValue(), 'half done')
    await page.reload()
    await client.startRun('drafts', { id: 'draft-2' })
    await cardOf(page, 'draft-2').waitFor()
    t.same([await note.inputValue(), await page.getByLabel('Another role').inputValue()], ['half done', 'nur'])
  })

  await t.test('a number that would change is refused', async (t) => {
    const page = await openWorklist(t, 'numbers', ['number-1'])
    const refusals = [
      ['3889108265204450030', 'cannot hold the number 3889108265204450030'],
      ['3889108265204450000', 'cannot hold the number 3889108265204450000'],
      ['1e999', 'cannot hold the number 1e999'],
      ['1,5', 'must be a number'],
    ]
    for (const [text, refusal] of refusals) {
      await page.getByLabel('amount').fill(text)
      await page.keyboard.press('Enter')
      await page.getByRole('alert').getByText(refusal).waitFor()
    }
    await page.getByLabel('amount').fill('0499.990')
    await page.keyboard.press('Enter')
    t.same((await (await client.getRun('number-1')).result()).output, { sign: { amount: 499.99 } })
  })

  await t.test("an incident's form keeps its text, rounds nothing, and resolves one incident", async (t) => {
    await startFailing(t, 'charge', ['charge-1', 'charge-2'])
    const page = await openPage(t, browser, urlOf('#runs'))
    const row = rowOf(page, 'Incidents', 'charge-1')
    await buttonOf(row, 'Complete').click()
    await page.getByLabel('Output').fill('{"id": 3889108265204450030}')
    await page.keyboard.press('Escape')
    await page.getByLabel('Status').selectOption('running')
    await row.getByRole('link').click()
    await page.getByRole('heading', { name: 'charge-1' }).waitFor()
    await page.goBack()
    t.equal(await page.getByLabel('Status').inputValue(), 'running')
    await buttonOf(row, 'Complete').click()
    await page.getByLabel('Who acts').fill('ann')
    await page.keyboard.press('Enter')
    await page.getByRole('alert').getByText('would be read as 3889108265204450000').waitFor()
    await answer(page, { Output: '"3889108265204450030"' })
    await row.waitFor({ state: 'detached' })
    t.same((await client.getRun('charge-1')).output, { charge: '3889108265204450030' })
    t.equal((await client.getRun('charge-2')).incidents, 1)
  })

  await t.test('a task whose condition could not be evaluated can be run or skipped', async (t) => {
    const approve = { user: 'manager', when: 'input.price > 100' }
    await client.deployWorkflow({ workflow: 'refund', tasks: { approve } })
    for (const id of ['to-run', 'to-skip']) await client.startRun('refund', { id, input: {} })
    const page = await openPage(t, browser, urlOf('#runs'))
    for (const [id, button, state] of [
      ['to-run', 'Run', 'offered'],
      ['to-skip', 'Skip', 'skipped'],
    ]) {
      const row = rowOf(page, 'Incidents', id)
      t.match(await row.innerText(), /Its condition could not be evaluated.*price/s)
      await buttonOf(row, button).click()
      await answer(page, { 'Who acts': 'ann' })
      await row.waitFor({ state: 'detached' })
      t.equal((await client.getRun(id)).tasks.approve.state, state)
    }
  })

  await t.test('revoking a grant first shows all that it holds, and how each part will end', async (t) => {
    const actions = { migrate: { hold: 'schema', onAbort: 'park' } }
    await client.createSession('prod', { protocol: 'prod', places: { schema: 1 }, actions })
    const grant = await client.all([client.lock('backup'), client.action('prod', 'migrate')]).acquire()
    const page = await openPage(t, browser, urlOf('#cluster?name=lock/backup'))
    await rowOf(page, 'Holders', 'migrate in prod (onAbort: park)').waitFor()
    await page.locator('header').getByText('n1 leads').waitFor()
    const [dialog] = await Promise.all([page.waitForEvent('dialog'), buttonOf(page, 'Revoke and finish').click()])
    t.same(dialog.message().split('\n').slice(2), [
      'lock in lock/backup will finish.',
      'migrate in prod will be parked, and keeps its tokens until it is settled in its own session.',
    ])
    await rowOf(page, 'Holders', 'being revoked').getByRole('link', { name: 'prod' }).click()
    await grant.abort()
    await rowOf(page, 'Holders', 'migrate').getByText('parked', { exact: true }).waitFor()
  })

  await t.test('an emitted message that matched no group is listed, and can be resent once one does', async (t) => {
    await client.createGroup({ group: 'orders', topics: ['orders'] })
    const handle = ({ emit }) => void emit('invoices', 'due')
    await client.joinGroup('orders', { name: 'consumer', handle, onError: () => undefined })
    await client.publish('orders', 1)
    const page = await openPage(t, browser, urlOf('#groups?name=orders'))
    const row = rowOf(page, 'Parked messages', /emitted by this group.*no group matches the topic "invoices"/)
    await buttonOf(row, 'Resend').click()
    await page
      .getByRole('alert')
      .getByText(/Resend message.*no group matches/)
      .waitFor()
    await client.createGroup({ group: 'billing', topics: ['invoices'] })
    await buttonOf(row, 'Resend').click()
    await row.waitFor({ state: 'detached' })
    t.equal((await client.getGroup('billing')).pending, 1)
    t.equal(await page.getByRole('alert').count(), 0)
  })

  await t.test('a parked body that JavaScript would round is shown as it was sent', async (t) => {
    const body = '{"id":3889108265204450030}'
    await client.createGroup({ group: 'ids', topics: ['ids'], attempts: 1 })
    await client.joinGroup('ids', { handle: () => undefined, onError: () => undefined })
    await fetch(new URL('/v1/topics/ids', urlOf('')), { method: 'POST', body })
    const page = await openPage(t, browser, urlOf('#groups?name=ids'))
    t.equal(await rowOf(page, 'Parked messages', 'ids').locator('code').textContent(), body)
  })
})
