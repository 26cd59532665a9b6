import { generateNodeKey } from '#src/transport/keys.js'
import { signMembershipProof } from '#src/transport/membership-proof.js'

export const CLUSTER = 'c'

/** A member with its private key. `sponsor` is the leader that admitted it, and a founder has none. */
export async function newMember(id, sponsor, cluster = CLUSTER) {
  const { key, privateKey } = await generateNodeKey()
  const introductions = sponsor
    ? signMembershipProof(cluster, sponsor.privateKey, sponsor.introductions, { id, key })
    : []
  return { id, name: `n${id}`, key, privateKey, introductions }
}

/** So many members with the ids after the founder's, each admitted by the one before. */
export async function descendantsOf(founder, count) {
  const line = [founder]
  while (line.length <= count) line.push(await newMember(founder.id + line.length, line.at(-1)))
  return line.slice(1)
}

/** Newcomers that a node must not admit if it knows members 1 and 2 and no later id. `founder` is member 2. */
export async function invalidJoiners(founder) {
  const [third, fourth, fifth] = await descendantsOf(founder, 3)
  const [first, second, last] = fifth.introductions
  const outsider = await newMember(9)
  const selfMade = await newMember(3, outsider)
  const inTheNameOf = (signer, link) => link.replace(/^\S+/, signer.key)
  const viaOutsider = await newMember(4, selfMade)
  return {
    'no introduction': { ...third, introductions: [] },
    'a chain from an unknown key': selfMade,
    'a forged signature': { ...selfMade, introductions: [inTheNameOf(founder, selfMade.introductions[0])] },
    'a forged link behind a good one': {
      ...viaOutsider,
      introductions: viaOutsider.introductions.with(0, inTheNameOf(founder, selfMade.introductions[0])),
    },
    'a chain in reverse': { ...fifth, introductions: [last, second, first] },
    'a chain with two links swapped': { ...fifth, introductions: [second, first, last] },
    'a chain with a link missing': { ...fifth, introductions: [first, last] },
    'a chain from another cluster': await newMember(3, founder, 'other'),
    'a chain for another id': { ...third, id: 4 },
    'a chain whose id has been rewritten': { ...third, id: 4, introductions: [first.replace(' 3 ', ' 4 ')] },
    "another member's chain": { ...outsider, id: 4, introductions: fourth.introductions },
    'a new key under an old id': await newMember(2),
    'a new key under an old id, even with an introduction': await newMember(2, founder),
  }
}
