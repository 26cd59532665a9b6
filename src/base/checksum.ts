import { crc32 } from 'node:zlib'
import { CorruptionError } from './corruption.js'

const CHECKSUM_LENGTH = 8

function checksum(key: string, value: string): string {
  return crc32(value, crc32(key)).toString(16).padStart(CHECKSUM_LENGTH, '0')
}

/**
 * Prefixes a value with a CRC-32 of its key and itself, because LevelDB can return corrupted bytes without an error.
 */
export function withChecksum(key: string, value: string): string {
  return checksum(key, value) + value
}

export function hasValidChecksum(key: string, sealed: string): boolean {
  return sealed.startsWith(checksum(key, sealed.slice(CHECKSUM_LENGTH)))
}

/** Returns the value without its checksum. Throws a `CorruptionError` if the record is missing or corrupt. */
export function verifyChecksum(key: string, sealed: string | undefined): string {
  if (sealed === undefined) throw new CorruptionError(`the record ${JSON.stringify(key)} is missing`)
  if (!hasValidChecksum(key, sealed)) throw new CorruptionError(`the record ${JSON.stringify(key)} fails its checksum`)
  return sealed.slice(CHECKSUM_LENGTH)
}
