import { crc32 } from 'node:zlib'
import { DamageError } from './damage.js'

const CHECKSUM_LENGTH = 8

function checksum(key: string, value: string): string {
  return crc32(value, crc32(key)).toString(16).padStart(CHECKSUM_LENGTH, '0')
}

/** LevelDB returns flipped bytes without complaint, so each value carries a checksum of its key and itself. */
export function seal(key: string, value: string): string {
  return checksum(key, value) + value
}

export function isIntact(key: string, sealed: string): boolean {
  return sealed.startsWith(checksum(key, sealed.slice(CHECKSUM_LENGTH)))
}

export function unseal(key: string, sealed: string | undefined): string {
  if (sealed === undefined) throw new DamageError(`the record ${JSON.stringify(key)} is missing`)
  if (!isIntact(key, sealed)) throw new DamageError(`the record ${JSON.stringify(key)} fails its checksum`)
  return sealed.slice(CHECKSUM_LENGTH)
}
