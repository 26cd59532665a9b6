import { generateKeyPair, privateKeyToProtobuf } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'

/** `key` is the public name by which the other members admit this one. */
export async function generateNodeKey(): Promise<{ privateKey: Uint8Array; key: string }> {
  const pair = await generateKeyPair('Ed25519')
  return { privateKey: privateKeyToProtobuf(pair), key: peerIdFromPrivateKey(pair).toString() }
}
