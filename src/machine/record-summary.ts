import type { RecordDigest } from './core/state-hash.js'

/**
 * What the store remembers of a record as it was last encoded: its digests and its estimated size. They are packed into
 * one integer, which takes 24 bytes for most records where an object would take 56. From the lowest bit, the integer
 * has 48 bits for the digest, 48 for the size, and then the digest at cluster version 1, plus one, if that differs.
 */
export type RecordSummary = bigint

export function summarize({ digest, version1Digest }: RecordDigest, bytes: number): RecordSummary {
  const common = BigInt(digest) | (BigInt.asUintN(48, BigInt(bytes)) << 48n)
  return version1Digest === undefined ? common : common | (BigInt(version1Digest + 1) << 96n)
}

export const sizeIn = (summary: RecordSummary | undefined): number =>
  summary === undefined ? 0 : Number(BigInt.asIntN(48, summary >> 48n))

export function digestIn(summary: RecordSummary): RecordDigest {
  const [digest, version1] = [Number(BigInt.asUintN(48, summary)), Number(summary >> 96n)]
  return version1 === 0 ? { digest } : { digest, version1Digest: version1 - 1 }
}
