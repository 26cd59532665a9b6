import t from 'tap'
import { launchBrowser, NEEDS_BROWSER, openPage, rowOf } from '../support/browser.js'
import { clientOf, startCluster } from '../support/real.js'

t.test("the dashboard shows a rate's use, pause and waiters, and cancels one of them", NEEDS_BROWSER, async (t) => {
  const [{ endpoints }, browser] = await Promise.all([startCluster(t), launchBrowser(t)])
  const client = await clientOf(t, endpoints)
  const costing = (cost) => client.rate('words', { limit: 100, per: '1h', cost })
  await costing(70).acquire()
  const outcomeOf = (options) =>
    costing(50)
      .acquire(options)
      .catch(({ code }) => code)
  const cancelled = outcomeOf({ fair: { key: '<b>acme', weight: 3 }, priority: 2 })
  void outcomeOf({ fair: 'other' })

  const page = await openPage(t, browser, `http://${endpoints[0]}/`)
  await rowOf(page, 'Sessions', 'rate/words').getByRole('link').click()
  const card = page.getByRole('region', { name: 'Rate' })
  await card.getByText('70 spent of 100 per 1h').waitFor()
  await page.getByText('spend per 1h').first().waitFor()
  t.equal(await card.getByText('paused').count(), 0)
  await costing(1).pause('1h')
  await card.getByText('paused').waitFor()

  await rowOf(page, 'Waiters', 'fair key <b>acme, weight 3, priority 2').getByRole('button', { name: 'Cancel' }).click()
  t.equal(await cancelled, 'REVOKED')
  const { waiters } = await client.getSession('rate/words')
  t.same(
    waiters.map(({ fair }) => fair.key),
    ['other'],
  )
})
