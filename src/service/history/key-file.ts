// A closed segment has a key file, with a hash of each of its texts. A search for a rare session, client or label
// reads the key files, and then only the segments that have it. A segment without a valid key file is simply read.
import { BlockReader } from './block.js'
import { bodyOf, splitFrames, toFrame } from './checksum.js'

/** The 32-bit FNV-1a hash. A collision only makes a search read one more segment. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193)
  return hash
}

function encodeHashes(texts: string[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * texts.length)
  texts.forEach((text, at) => bytes.writeInt32LE(hashOf(text), 4 * at))
  return bytes
}

/** Returns undefined for a damaged segment, which every search must read so that it reports the damage. */
export async function buildKeyFile(segment: Buffer, pause: () => Promise<void>): Promise<Buffer | undefined> {
  const hashes: Buffer[] = []
  for (const frame of splitFrames(segment)) {
    const body = bodyOf(frame)
    if (!body) return undefined
    hashes.push(encodeHashes(new BlockReader(body).texts()))
    await pause()
  }
  return toFrame(...hashes)
}

export function mayContainAll(keyFile: Buffer | undefined, texts: string[]): boolean {
  const hashes = bodyOf(keyFile)
  return !hashes || texts.every((text) => hashes.includes(encodeHashes([text])))
}
