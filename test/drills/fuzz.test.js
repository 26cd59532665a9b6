import { isDeepStrictEqual } from 'node:util'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { Prng } from '#chaos/random.js'
import { commandSchemas, operationSchema } from '#src/api/commands.js'
import { parseClientFrame, querySchema } from '#src/api/frames.js'
import { TUNABLE_LIMITS } from '#src/api/limits.js'
import { isDefining } from '#src/service/definitions.js'
import { encodeFrame } from '#src/transport/framing.js'
import { encodeHandshake, PEER_PROTOCOL_VERSION } from '#src/transport/handshake.js'
import { batchOf, messagesFor, OPERATIONS, QUERIES } from '../support/client-messages.js'
import { fuzzedCluster } from '../support/fuzzed-cluster.js'
import { newMember } from '../support/membership-proofs.js'
import { mutate, someBytes, corruptBytes } from '../support/mutation.js'
import { MALFORMED_FRAMES } from '../support/peer-messages.js'
import { seeds } from '../support/random-protocol.js'
import { helloOf, RawClient, sendBytes, UPGRADE, webSocketFrame } from '../support/raw-client.js'
import { rawPeer } from '../support/raw-peer.js'

const DAY_MS = 86_400_000
const { cluster, id: clusterId, running, privateKey, exits, linkAsMember, stateOf } = await fuzzedCluster(t)
const states = () => Promise.all(running.map(stateOf))
const bytesOf = (value) => Buffer.from(JSON.stringify(value))
const openLease = async (client) => (await client.ask([{ type: 'open', ttl: DAY_MS, tag: 0 }], 'opened')).lease

// What the input must not touch: a session, an enrolment and two grants, under a lease that needs no renewal.
const owner = await RawClient.admitted(running[0].endpoint, 'owner')
const victim = await openLease(owner)
const HOLDINGS = OPERATIONS.slice(0, 5)
await owner.ask([batchOf(victim, 0, HOLDINGS)], 'replies')
owner.close()
const MESSAGES = messagesFor(victim, HOLDINGS.length)
const untouched = await states()

/** Runs `strike` so many times for each seed, on the leader or the follower. Counts what it returns. */
async function fuzz(times, strike) {
  const outcomes = {}
  for (const seed of seeds(1)) {
    const prng = new Prng(seed)
    for (let turn = 0; turn < times; turn++) {
      const outcome = await strike(prng, prng.pick(running), turn).catch((error) => error)
      if (outcome instanceof Error || exits.length > 0) {
        throw new Error(`seed ${seed}, turn ${turn}: ${outcome} ${exits.join()}`, { cause: outcome })
      }
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1
    }
  }
  return outcomes
}

/** `expected` are outcomes that must each have come about, or the input has not gone as deep as it is meant to. */
function harmless(title, times, expected, strike) {
  t.test(`${title}: no node stops, and nothing changes`, async (t) => {
    const outcomes = await fuzz(times, strike)
    t.comment(JSON.stringify(outcomes))
    for (const outcome of expected) t.ok(outcomes[outcome], outcome)
    t.strictSame(await states(), untouched)
  })
}

/** A valid `open` makes a lease, and a valid change that names a member, or the next id, is carried out. */
function mayRightlyChange(bytes) {
  const idsIn = ({ member, from, to }) => [member?.id ?? member, from, to]
  try {
    return parseClientFrame(bytes.toString()).some(
      ({ type, query }) => type === 'open' || (query?.change && idsIn(query.change).some((id) => id <= 4)),
    )
  } catch {
    return false
  }
}

t.test('the examples are valid, and leave out no command, query or operation', async (t) => {
  const missing = (schemas, examples) =>
    schemas.map(({ shape }) => shape.type.value).filter((type) => !examples.some((example) => example.type === type))
  t.strictSame(parseClientFrame(JSON.stringify(MESSAGES)), MESSAGES)
  t.strictSame(
    [
      missing(commandSchemas, MESSAGES),
      missing(querySchema.options, QUERIES),
      missing(operationSchema.options, OPERATIONS),
    ],
    [[], [], []],
  )
})

const statusIn = (response) => /^HTTP\/1.1 (\d+)/.exec(response)?.[1] ?? 'silence'

harmless('raw bytes and spoilt upgrades on the client port', 100, ['400', '101'], async (prng, { endpoint }) =>
  statusIn(await sendBytes(endpoint, prng.chance(0.3) ? someBytes(prng) : corruptBytes(prng, UPGRADE))),
)

harmless('broken WebSocket framing', 120, ['refused by ws', 'refused by the gateway'], async (prng, { endpoint }) => {
  const payload = bytesOf([prng.pick(MESSAGES.filter(({ type }) => type === 'batch'))])
  const broken = [
    () => someBytes(prng),
    () => corruptBytes(prng, webSocketFrame(payload)),
    () => webSocketFrame(payload, { first: prng.whole(0, 255) }),
    () => webSocketFrame(payload, { masked: false }),
    () => webSocketFrame(payload, { length: prng.pick([0, payload.length - 1, 2 ** 20 + 1, 2 ** 32, 2 ** 63]) }),
    () => webSocketFrame(someBytes(prng), { first: prng.pick([0x81, 0x82, 0x88, 0x89]) }),
    () => Buffer.concat([0x01, prng.pick([0x00, 0x01, 0x80, 0x81])].map((first) => webSocketFrame(payload, { first }))),
  ]
  const hello = prng.chance(0.7) ? [webSocketFrame(bytesOf([helloOf('fuzzer')]))] : []
  const frames = [prng.pick(broken)(), prng.pick(broken)()]
  const heard = await sendBytes(endpoint, Buffer.concat([UPGRADE, ...hello, ...frames]))
  return heard.includes('"error"') ? 'refused by the gateway' : heard.includes('\x88') ? 'refused by ws' : 'cut short'
})

harmless(
  "mutated messages, under another's lease",
  6 * MESSAGES.length,
  ['taken', 'refused'],
  async (prng, node, turn) => {
    const message = MESSAGES[turn % MESSAGES.length]
    const frame = prng.chance(0.85) ? bytesOf([mutate(prng, message)]) : corruptBytes(prng, bytesOf([message]))
    if (mayRightlyChange(frame)) return 'left out'
    const client = await (message.type === 'hello' ? RawClient.open(node.endpoint) : RawClient.admitted(node.endpoint))
    client.send(frame)
    // Its answer comes through the log, and so after the frame has had whatever effect it has.
    const answer = await client.ask([batchOf(2 ** 40, 0, [{ type: 'skip' }])], 'ended')
    client.close()
    return answer ? 'taken' : 'refused'
  },
)

const multistream = (line) => Buffer.concat([Buffer.of(line.length + 1), Buffer.from(`${line}\n`)])
const NEGOTIATION = Buffer.concat(['/multistream/1.0.0', '/noise'].map(multistream))

harmless('raw bytes on the peer port', 60, ['negotiated', 'dropped'], async (prng, { peer }) => {
  const body = someBytes(prng)
  const handshake = Buffer.concat([Buffer.of(body.length >> 8, body.length & 255), body])
  const bytes = prng.pick([
    body,
    corruptBytes(prng, NEGOTIATION),
    Buffer.concat([NEGOTIATION, prng.pick([body, handshake])]),
  ])
  return (await sendBytes(peer, bytes)).includes('/noise') ? 'negotiated' : 'dropped'
})

const stranger = await newMember(4, await newMember(3), clusterId)
const dialAsStranger = await rawPeer(t, stranger.privateKey)
/** A true introduction by n3, but of another key. */
const [overheard] = (await newMember(4, { privateKey, introductions: [] }, clusterId)).introductions
const [n3Key, , overheardKey] = overheard.split(' ')
const FORGERIES = [
  overheard,
  overheard.replace(overheardKey, stranger.key),
  ...stranger.introductions,
  stranger.introductions[0].replace(/^\S+/, n3Key),
]

harmless("a stranger's greetings", 40, ['refused', 'dropped'], async (prng, node) => {
  const introductions = prng.some(FORGERIES)
  const hello = { version: PEER_PROTOCOL_VERSION, cluster: clusterId, id: prng.pick([1, 2, 3, 4, 4, 4]), introductions }
  const greetings = [
    () => JSON.stringify(hello),
    () => JSON.stringify(mutate(prng, hello)),
    () =>
      encodeHandshake({
        ...hello,
        introductions: introductions.map((link) => corruptBytes(prng, Buffer.from(link)).toString()),
      }),
    () => corruptBytes(prng, bytesOf(hello)).toString(),
    () => encodeHandshake({ ...hello, padding: 'x'.repeat(prng.scale(8192, 200_000)) }),
  ]
  const line = await dialAsStranger(node)
  line.sendFrame(prng.pick(greetings)())
  const verdict = await line.verdict()
  if (verdict && !verdict.refusal) throw new Error('the stranger was admitted')
  line.sendFrame('[{"type":"timeout-now","term":99}]\n')
  await eventually(line.isClosed)
  return verdict ? 'refused' : 'dropped'
})

harmless("a stranger's bytes in each layer of libp2p", 18, ['noise', 'yamux', 'stream'], async (prng, node, turn) => {
  const layer = ['noise', 'yamux', 'stream'][turn % 3]
  const line = await dialAsStranger(node)
  // A Yamux header: version, type, flags, stream and length.
  const header = () =>
    Buffer.of(
      0,
      prng.whole(0, 4),
      0,
      prng.whole(0, 15),
      0,
      0,
      0,
      prng.whole(0, 5),
      ...prng.pick([
        [0, 0, 0, 0],
        [0, 0, 0, 1],
        [255, 255, 255, 255],
      ]),
    )
  const framed = {
    noise: () => Buffer.of(0, 20, ...someBytes(prng)),
    yamux: header,
    stream: () => corruptBytes(prng, encodeFrame('{}')),
  }
  line.send(Buffer.concat([framed[layer](), framed[layer](), someBytes(prng)]), layer)
  // The node may be waiting for the rest of a frame. By the next handshake it has read what there is.
  const next = await dialAsStranger(node)
  for (const each of [line, next]) each.hangUp()
  return layer
})

harmless("malformed messages under a member's key", 40, ['closed'], async (prng, node) => {
  const [what, frame] = prng.pick(MALFORMED_FRAMES)
  const line = await linkAsMember(node)
  line.send(prng.chance(0.95) ? encodeFrame(frame) : Buffer.of(255, 255, 255, 255))
  // With signs of life, or the node would close the link for its silence.
  await eventually(() => line.isClosed() || line.sendFrame('[]\n')).catch((cause) => {
    throw new Error(`the link outlived ${what}`, { cause })
  })
  return 'closed'
})

t.test("mutated operations under the sender's own lease: no node stops, and all three agree", async (t) => {
  const limits = Object.fromEntries(Object.keys(TUNABLE_LIMITS).map((name) => [name, null]))
  const isValid = (operation) => operationSchema.safeParse(JSON.parse(JSON.stringify(operation))).success
  const statuses = new Set()
  // Its grants would keep the session from ever closing and being made again.
  const returned = await RawClient.admitted(running[0].endpoint, 'owner')
  await returned.ask([{ type: 'close', lease: victim }], 'ended')
  returned.close()
  await fuzz(30, async (prng, { endpoint }) => {
    const client = await RawClient.admitted(endpoint)
    const lease = await openLease(client)
    const operations = OPERATIONS.map((operation) => {
      // A spoilt definition is refused with its whole frame.
      const mutant = !isDefining(operation) && prng.chance(0.6) ? mutate(prng, operation) : operation
      return isValid(mutant) ? mutant : operation
    })
    const order = prng.chance(0.5) ? operations : prng.shuffled(operations)
    // A lowered limit could shut the test out.
    const { replies } = await client.ask([batchOf(lease, 0, [...order, { type: 'set-limits', limits }])], 'replies')
    for (const { status } of replies) statuses.add(status)
    await client.ask([{ type: 'close', lease }], 'ended')
    client.close()
  })
  t.strictSame(
    statuses,
    new Set(['ok', 'granted', 'queued', 'blocked', 'failed', 'stored', 'counted', 'judged', 'working']),
  )

  await cluster.serve('n3')
  const [state] = await eventually(async () => {
    const all = await Promise.all(cluster.nodes.map(stateOf))
    return all.every((one) => isDeepStrictEqual(one, all[0])) && all
  })
  t.not(state.stateHash, untouched[0].stateHash)
  t.strictSame({ ...state, stateHash: null }, { ...untouched[0], stateHash: null })
  t.strictSame(exits, [])
})
