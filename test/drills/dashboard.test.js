import { appendFile } from 'node:fs/promises'
import t from 'tap'
import { launchBrowser, NEEDS_BROWSER, openPage, rowOf } from '../support/browser.js'
import { startUp } from '../support/operator.js'
import { clientOf, pidOf, startCluster } from '../support/real.js'

t.test('the dashboard outlasts the death of every node, and counts their recoveries', NEEDS_BROWSER, async (t) => {
  const [{ dir, endpoints }, browser] = await Promise.all([startUp(t), launchBrowser(t)])
  const page = await openPage(t, browser, `http://${endpoints[0]}/`)
  await rowOf(page, 'Nodes', /n3.*healthy.*none/).waitFor()
  const names = ['n1', 'n2', 'n3']
  for (const pid of await Promise.all(names.map((name) => pidOf(dir, name)))) process.kill(pid, 'SIGKILL')
  for (const name of names) await rowOf(page, 'Nodes', new RegExp(`${name}.*healthy\\s*1, the last on `)).waitFor()
  await (await clientOf(t, endpoints)).lock('afterwards').acquire()
  await rowOf(page, 'Sessions', 'lock/afterwards').waitFor()
  t.equal(await page.getByRole('alert').count(), 0)
})

t.test('the dashboard asks for a token, and shows and does only what that covers', NEEDS_BROWSER, async (t) => {
  const [cluster, browser] = await Promise.all([startCluster(t), launchBrowser(t)])
  const { admin } = await clientOf(t, cluster.endpoints)
  const { secret: root } = await admin.createToken('root', { kind: 'admin' })
  const { secret: shop } = await admin.createToken('shop', { kind: 'read', prefixes: ['shop-'] })
  for (const { name, configFile } of cluster.nodes) {
    await cluster.kill(name)
    await appendFile(configFile, 'tokens: true\n')
  }
  await Promise.all(cluster.nodes.map(({ name }) => cluster.serve(name)))
  const client = await clientOf(t, cluster.endpoints, { token: root, retryFor: '60s' })
  const [grant] = await Promise.all(['shop-1', 'bank-1'].map((name) => client.lock(name).acquire()))

  const page = await openPage(t, browser, `http://${cluster.endpoints[0]}/`)
  async function signIn(token) {
    await page.getByLabel('Token').fill(token)
    await page.keyboard.press('Enter')
  }
  await signIn('wrong')
  t.match(await page.getByRole('alert').innerText(), /Your token was refused: the token is unknown/)
  await signIn(shop)
  await rowOf(page, 'Sessions', 'lock/shop-1').waitFor()
  t.equal(await rowOf(page, 'Sessions', 'lock/bank-1').count(), 0)
  await page.getByRole('link', { name: 'lock/shop-1' }).click()
  await page.reload()
  await page.getByRole('button', { name: 'Revoke and roll back' }).click()
  t.match(await page.getByRole('alert').innerText(), /admin|read/)
  t.equal(grant.signal.aborted, false)

  await page.getByRole('button', { name: 'Sign out' }).click()
  await signIn(root)
  await page.getByRole('button', { name: 'Revoke and roll back' }).click()
  await page.getByText('being revoked').waitFor()
  t.notMatch(page.url(), root)

  await page.getByRole('button', { name: 'Sign out' }).click()
  await signIn(shop)
  await page.getByRole('link', { name: 'Cluster' }).click()
  await page.getByLabel('Find a session').fill('shop')
  await client.admin.revokeToken('shop')
  await page
    .getByRole('alert')
    .getByText(/Your token was refused: .*revoked/)
    .waitFor()
  t.notMatch(await page.locator('body').innerText(), /no node answers|lock\/shop-1/)
  await signIn(root)
  t.equal(await page.getByLabel('Find a session').inputValue(), 'shop')
})
