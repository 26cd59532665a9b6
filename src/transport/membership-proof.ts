// Membership proofs let a node admit a member that it has not heard of. Without them a node could be locked out:
// 1. The node goes down, and a new member joins.
// 2. The new member becomes the leader.
// 3. The node returns and refuses the unknown leader, which is the only one that would send it the new membership.
// So each new member carries a chain of signatures: from the leader that added it, from the leader that added that
// leader, and so on.
import { createPrivateKey, createPublicKey, sign, verify } from 'node:crypto'
import { privateKeyFromProtobuf } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey, peerIdFromString } from '@libp2p/peer-id'
import type { Member } from '../raft/types.js'

/** The most signatures in a proof, and so the most generations of members that a node may have missed. */
export const MAX_PROOF_LENGTH = 16
const KEY_BYTES = 32

type MemberIdentity = Pick<Member, 'id' | 'key'>

const statement = (cluster: string, { id, key }: MemberIdentity): Buffer =>
  Buffer.from(`petrel member\n${cluster}\n${id}\n${key}`)
const text = (bytes: Uint8Array): string => Buffer.from(bytes).toString('base64url')
const jwkOf = (publicKey: Uint8Array) => ({ kty: 'OKP', crv: 'Ed25519', x: text(publicKey) })

/**
 * Returns the proof for a new member: the signer's own proof, `own`, followed by one new link. Each link has the form
 * `SIGNER ID KEY SIGNATURE`.
 */
export function signMembershipProof(
  cluster: string,
  privateKey: Uint8Array,
  own: string[],
  newcomer: MemberIdentity,
): string[] {
  const pair = privateKeyFromProtobuf(privateKey)
  const jwk = { ...jwkOf(pair.publicKey.raw), d: text(pair.raw.subarray(0, KEY_BYTES)) }
  const signature = sign(null, statement(cluster, newcomer), createPrivateKey({ key: jwk, format: 'jwk' }))
  const link = [peerIdFromPrivateKey(pair).toString(), newcomer.id, newcomer.key, text(signature)].join(' ')
  return [...own, link].slice(-MAX_PROOF_LENGTH)
}

/** Returns whether the chain leads back from the new member to a trusted key. Throws if a link is malformed. */
export function verifyMembershipProof(
  cluster: string,
  chain: string[],
  newcomer: MemberIdentity,
  trusted: Set<string>,
): boolean {
  let subject = newcomer.key
  for (const [at, link] of chain.toReversed().entries()) {
    const [signer = '', id, key, signature = ''] = link.split(' ')
    if (key !== subject || (at === 0 && Number(id) !== newcomer.id)) return false
    const jwk = jwkOf(peerIdFromString(signer).publicKey?.raw ?? new Uint8Array())
    const signed = statement(cluster, { id: Number(id), key })
    if (!verify(null, signed, createPublicKey({ key: jwk, format: 'jwk' }), Buffer.from(signature, 'base64url'))) {
      return false
    }
    if (trusted.has(signer)) return true
    subject = signer
  }
  return false
}
