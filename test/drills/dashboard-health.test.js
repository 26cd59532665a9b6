import { mkdtemp, readFile, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import t from 'tap'
import { parseDocument } from 'yaml'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { ProxyNetwork } from '#chaos/process/proxy.js'
import { figureOf, launchBrowser, NEEDS_BROWSER, openPage, rowOf } from '../support/browser.js'
import { clientOf } from '../support/real.js'

const NAMES = ['n1', 'n2', 'n3']

/** Starts nodes that reach each other through proxies. Clients reach them directly. */
async function startProxiedCluster(t) {
  const cluster = await ProcessCluster.found(await mkdtemp(join(tmpdir(), 'petrel-')), 3)
  const network = new ProxyNetwork()
  t.teardown(() => cluster.destroy().finally(() => network.close()))
  for (const { name, configFile } of cluster.nodes) {
    const config = parseDocument(await readFile(configFile, 'utf8'))
    const members = {}
    for (const { name: other, endpoint, peer } of cluster.nodes)
      members[other] = { endpoint, peer: other === name ? peer : await network.route(name, other, peer) }
    config.set('members', members)
    await writeFile(configFile, config.toString())
  }
  await Promise.all(NAMES.map((name) => cluster.serve(name)))
  await cluster.settled()
  return { cluster, network }
}

t.test('the dashboard reports only what is so', NEEDS_BROWSER, async (t) => {
  const [{ cluster, network }, browser] = await Promise.all([startProxiedCluster(t), launchBrowser(t)])
  const open = (t, node, hash = '') => openPage(t, browser, `http://${cluster.node(node).endpoint}/${hash}`)
  const shows = (page, node, health) => rowOf(page, 'Nodes', node).getByText(health, { exact: true }).waitFor()
  const allShow = (page, health, names = NAMES) => Promise.all(names.map((name) => shows(page, name, health)))
  const greenIn = (where) => where.locator('.badge.good').count()
  const othersThan = (node) => NAMES.filter((name) => name !== node)
  const from = (node) => othersThan(node).map((other) => [node, other])
  const to = (node) => othersThan(node).map((other) => [other, node])

  await t.test('a leader that served the page and is cut off is not healthy', async (t) => {
    const leader = await cluster.settled()
    const page = await open(t, leader)
    await allShow(page, 'healthy')
    const heal = network.impair([...from(leader), ...to(leader)], 'silence')
    await shows(page, leader, 'cut off')
    await allShow(page, 'healthy', othersThan(leader))
    await page.locator('header').getByText('leads, 1 of 3 nodes in trouble').waitFor()
    t.equal(await greenIn(rowOf(page, 'Nodes', leader)), 0)
    heal()
    await allShow(page, 'healthy')
  })

  await t.test('a follower that hears the others but is not heard is not healthy', async (t) => {
    const [follower] = othersThan(await cluster.settled())
    const page = await open(t, follower)
    await allShow(page, 'healthy')
    t.teardown(network.impair(from(follower), 'silence'))
    await shows(page, follower, 'cut off')
    t.equal(await greenIn(rowOf(page, 'Nodes', follower)), 0)
  })

  await t.test('a node that served the page and is frozen is not healthy', async (t) => {
    const page = await open(t, 'n1')
    await allShow(page, 'healthy')
    const { process: frozen } = cluster.children.get('n1')
    frozen.kill('SIGSTOP')
    t.teardown(() => frozen.kill('SIGCONT'))
    await shows(page, 'n1', 'unreachable')
    await allShow(page, 'healthy', othersThan('n1'))
    t.equal(await greenIn(rowOf(page, 'Nodes', 'n1')), 0)
  })

  await t.test('a graph is drawn although its script was first answered with 503', async (t) => {
    await (await clientOf(t, cluster.endpoints)).lock('drawn').acquire()
    const page = await open(t, 'n1', '#cluster?name=lock/drawn')
    let refusals = 0
    await page.route('**/layout.js', (route) => route.fulfill({ status: 503, body: `${++refusals}` }), { times: 1 })
    await page.reload()
    await figureOf(page, 'lock: 1 running').waitFor()
    t.equal(refusals, 1)
  })

  await t.test('an outage leaves nothing green and no list empty, and every page recovers by itself', async (t) => {
    await cluster.settled()
    const hashes = ['', '#groups', '#worklist?name=clerk']
    const [overview, groups, worklist] = await Promise.all(hashes.map((hash) => open(t, 'n1', hash)))
    await allShow(overview, 'healthy')
    await groups.getByText('There are none').waitFor()
    await worklist.getByText('Nothing waits').waitFor()
    await Promise.all(['n2', 'n3'].map((name) => cluster.kill(name)))

    await allShow(overview, 'unreachable', ['n2', 'n3'])
    await shows(overview, 'n1', 'cut off')
    for (const page of [overview, groups, worklist]) {
      await page.getByRole('alert').getByText('Out of date').first().waitFor()
      t.notMatch(await page.locator('main').innerText(), /There are none|Nothing waits/)
      t.equal(await greenIn(page), 0)
    }
    await groups.getByRole('link', { name: 'Runs' }).click()
    await groups.getByRole('alert').getByText('This could not be read').waitFor()
    t.equal(await groups.getByText('This list could not be read').count(), 3)

    await cluster.kill('n1', 'SIGTERM')
    await allShow(overview, 'unknown')
    t.match(await overview.locator('header').innerText(), 'no node answers')
    t.equal(await greenIn(overview), 0)

    await Promise.all(NAMES.map((name) => cluster.serve(name)))
    await allShow(overview, 'healthy')
    await groups.getByText('No task waits for a worker').waitFor()
    await worklist.getByText('Nothing waits').waitFor()
    t.equal(await worklist.getByRole('alert').count(), 0)
  })
})
