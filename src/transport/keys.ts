import { generateKeyPair, privateKeyToProtobuf } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'

/** Generates a node's key pair. `key` is the public peer id by which the other members recognise the node. */
export async function generateNodeKey(): Promise<{ privateKey: Uint8Array; key: string }> {
  const pair = await generateKeyPair('Ed25519')
  return { privateKey: privateKeyToProtobuf(pair), key: peerIdFromPrivateKey(pair).toString() }
}
