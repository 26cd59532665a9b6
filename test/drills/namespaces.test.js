import { join } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { commandsIn } from '../support/manual.js'
import { Hosts, OPERATOR, whyNoNamespaces } from '../support/namespaces.js'
import { outputOf } from '../support/programs.js'
import { remoteClient } from '../support/remote-client.js'

const ADDRESSES = ['10.0.0.1', '10.0.0.2', '10.0.0.3']
const skip = await whyNoNamespaces()

async function agreed(client) {
  return eventually(async () => {
    const status = await client('status')
    const { leader, nodes } = status
    const level = leader && nodes.every(({ applied }) => applied !== null && applied === nodes[0].applied)
    return level && status
  })
}

t.test('three hosts that were set up as the manual says survive a partition', { skip }, async (t) => {
  const hosts = await Hosts.create(t, ADDRESSES)
  const steps = commandsIn('docs/operations.md', 'Three hosts')
  t.match(await outputOf(hosts.spawn(OPERATOR, ['timeout', '120', 'sh', '-ec', steps])), /^granted$/m)

  const endpoints = { PETREL_ENDPOINTS: ADDRESSES.map((address) => `${address}:7401`).join() }
  const ca = { PETREL_CA: join(hosts.homeOf(OPERATOR), 'prod/ca.crt') }
  const token = { PETREL_TOKEN_FILE: join(hosts.homeOf(OPERATOR), 'shop.token') }
  const access = { ...endpoints, ...ca, ...token }
  const strangers = [
    ['without a token', ca, /FORBIDDEN.*needs a token/],
    ['without the authority', { ...token, PETREL_TLS: '1' }, /certificate/],
    ['without TLS', token, /TLS/],
  ].map(async ([who, env, reason]) => {
    const command = ['petrel', 'exec', '--lock', 'shop-door', '--', 'echo', 'granted']
    return { who, reason, ...(await hosts.spawn(OPERATOR, command, { env: { ...endpoints, ...env } }).result()) }
  })
  for (const { who, reason, stdout, stderr } of await Promise.all(strangers)) {
    t.equal(stdout, '', `a client ${who} is granted nothing`)
    t.match(stderr, reason, 'and is told why')
  }

  const majority = remoteClient(hosts, OPERATOR, access)
  const { leader, nodes } = await agreed(majority)
  const [isolated] = nodes.find(({ id }) => id === leader).endpoint.split(':')
  const minority = remoteClient(hosts, isolated, access)
  const held = await minority('acquire', 'shop-till')
  const waiting = majority('acquire', 'shop-till')
  await eventually(async () => (await majority('waiters', 'shop-till')) === 1)
  for (const [side, client] of Object.entries({ majority, minority })) {
    await client('startWriting', `shop-${side}`)
    await eventually(async () => (await client('acknowledged')).length >= 10)
  }

  await hosts.cutOff(isolated)
  const cutAt = await minority('now')
  const sinceCut = async (client) => (await client('acknowledged')).filter(({ beganAt }) => beganAt > cutAt)
  const [refused, lost, granted] = await Promise.all([
    minority('acquire', 'shop-free'),
    minority('loss', 'shop-till'),
    waiting,
  ])
  t.ok(granted.fence > held.fence, 'the majority hands the lock on, with a higher fence')
  t.ok(cutAt < lost.at && lost.at < granted.at, "the holder's signal aborts first", { cutAt, lost, granted })
  t.match(refused.error, /^(UNAVAILABLE|OUTCOME_UNKNOWN|LEASE_LOST)$/, 'the minority does not grant a free lock')
  await eventually(async () => (await sinceCut(majority)).length >= 10)
  t.same(await sinceCut(minority), [], 'nor acknowledge any write')
  const split = await majority('status')
  t.same(
    split.nodes.filter(({ reachable }) => !reachable).map(({ id }) => id),
    [leader],
    'the old leader is out of reach',
  )

  await hosts.plugIn(isolated)
  await eventually(async () => (await sinceCut(minority)).length > 0)
  const written = [...(await majority('stopWriting')), ...(await minority('stopWriting'))]
  const healed = await agreed(majority)
  t.equal(healed.nodes.length, 3)
  t.equal(new Set(healed.nodes.map(({ stateHash }) => stateHash)).size, 1, 'after healing, the hashes agree')
  const names = written.map(({ name }) => name)
  t.same(
    await minority('fencesOf', names),
    written.map(({ fence }) => fence),
    'and every acknowledged write is there',
  )
  t.equal(new Set(written.map(({ fence }) => fence)).size, written.length, 'each with a fence of its own')
})
