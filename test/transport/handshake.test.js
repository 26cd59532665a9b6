import t from 'tap'
import {
  decodeHello,
  decodeHandshakeReply,
  encodeHandshake,
  authorizePeer,
  PEER_PROTOCOL_VERSION,
} from '#src/transport/handshake.js'
import { verifyMembershipProof, MAX_PROOF_LENGTH } from '#src/transport/membership-proof.js'
import { CLUSTER, descendantsOf, newMember, invalidJoiners } from '../support/membership-proofs.js'

const founders = [await newMember(1), await newMember(2)]
const [one, two] = founders
const ADMITTED = {}
const UNKNOWN = { refusal: 'it does not know this key' }

function verdictOn({ id, key, introductions }, roster = { members: founders, lastId: 2 }, cluster = CLUSTER) {
  return authorizePeer(CLUSTER, roster, key, decodeHello(encodeHandshake({ cluster, id, introductions })))
}

t.test('a member is admitted under its own id, in its own cluster', async (t) => {
  t.strictSame(verdictOn(two), ADMITTED)
  t.strictSame(verdictOn({ ...two, id: 1 }), UNKNOWN)
  t.strictSame(verdictOn({ ...two, id: 3 }), UNKNOWN)
  t.strictSame(verdictOn(two, undefined, 'other'), { refusal: 'it belongs to another cluster' })
})

t.test('a newcomer is admitted through as many generations as a chain holds, and no more', async (t) => {
  const line = await descendantsOf(two, MAX_PROOF_LENGTH + 1)
  const last = line.pop()
  for (const newcomer of line) t.strictSame(verdictOn(newcomer), ADMITTED)
  t.strictSame(verdictOn(last), UNKNOWN)
  t.strictSame(
    verdictOn(last, { members: [one, line[0]], lastId: 3 }),
    ADMITTED,
    'by a node that is one step less behind',
  )
})

t.test('a pretender is refused', async (t) => {
  for (const [what, pretender] of Object.entries(await invalidJoiners(two)))
    t.strictSame(verdictOn(pretender), UNKNOWN, what)
})

t.test('a removed member is told so, whatever it shows, and can introduce nobody', async (t) => {
  const [third, fourth] = await descendantsOf(two, 2)
  const roster = { members: [one], lastId: 3 }
  for (const gone of [two, third, await newMember(3, one)]) t.match(verdictOn(gone, roster), { removed: true })
  t.strictSame(verdictOn(fourth, roster), UNKNOWN)
})

t.test('a node of another cluster is never told that it has been removed', async (t) => {
  t.notOk(verdictOn(two, { members: [one], lastId: 2 }, 'other').removed)
})

t.test('a link whose signer is no key, or whose signature is cut short, admits nobody', async (t) => {
  const third = await newMember(3, two)
  const [link] = third.introductions
  const check = (text) => verifyMembershipProof(CLUSTER, [text], third, new Set([two.key, 'nonsense']))
  t.ok(check(link))
  t.throws(() => check(link.replace(/^\S+/, 'nonsense')))
  for (const text of ['', link.slice(0, -4), link.replace(/ \S+$/, '')]) t.notOk(check(text))
})

t.test('a greeting of another version or shape is refused', async (t) => {
  const hello = { cluster: CLUSTER, id: 2 }
  t.strictSame(decodeHello(encodeHandshake(hello)), { ...hello, introductions: [] })
  t.throws(() => decodeHello(encodeHandshake({ version: PEER_PROTOCOL_VERSION + 1 })), /speaks version \d/)
  t.throws(() => decodeHello('null'), /speaks version/)
  for (const change of [
    { id: 0 },
    { id: '2' },
    { cluster: 1 },
    { introductions: Array(MAX_PROOF_LENGTH + 1).fill('') },
  ]) {
    t.throws(() => decodeHello(encodeHandshake({ ...hello, ...change })), /malformed/)
  }
  t.throws(() => decodeHandshakeReply(encodeHandshake({ removed: 'yes' })), /malformed/)
  t.throws(() => decodeHandshakeReply(encodeHandshake({ refusal: 'x'.repeat(201) })), /malformed/)
})
