// The state hash, with which replicas compare their states and a node verifies a checkpoint, a snapshot or a backup.
// It is a sum of record digests, so it does not depend on the order of the records, and one change updates it cheaply.
//
// The hash leaves out the explanations that Petrel writes for people, such as the text of an error. Two releases may word
// those differently while they serve one cluster, and their states must still agree.
import { hash } from 'node:crypto'

const HASH_BYTES = 6
const HASH_MODULUS = 2 ** (8 * HASH_BYTES)
const SETTINGS_KEY = 'settings:"all"'

/**
 * The tables whose rows hold Petrel's own explanations, with the names of those fields. From cluster version 2 nothing
 * else is left out. A field is hashed after all if its object has `given: true`, which means that a caller wrote it.
 */
const EXPLANATION_FIELDS: Partial<Record<string, readonly string[]>> = {
  lease: ['message', 'reason'],
  recall: ['message'],
  receipt: ['message', 'reason'],
  outcome: ['message', 'reason'],
  run: ['cause'],
  'run-grant': ['cause'],
  task: ['cause'],
  item: ['cause'],
  schedule: ['message'],
}

/**
 * What cluster version 1 leaves out: every text field with one of these names, in any table. The released hash is
 * defined by this expression, so it cannot be replaced by parsing.
 */
const VERSION_1_UNHASHED = /"(?:message|reason|cause)":"[^"\\]*(?:\\.[^"\\]*)*"/g

/** What one record adds to the hash. */
export interface RecordDigest {
  digest: number
  /** The record's digest at cluster version 1. Most records have the same digest at both versions, and omit this. */
  version1Digest?: number
}

export const tableOfKey = (key: string): string => key.slice(0, key.indexOf(':'))

const digestOfText = (key: string, text: string): number =>
  parseInt(hash('sha1', `${key}\n${text}`).slice(0, 2 * HASH_BYTES), 16)

function withoutExplanations(key: string, value: string): string {
  const fields = EXPLANATION_FIELDS[tableOfKey(key)]
  if (!fields) return value
  return JSON.stringify(JSON.parse(value), function (this: { given?: boolean }, field, content: unknown) {
    return typeof content === 'string' && fields.includes(field) && !this.given ? '' : content
  })
}

function digestOfRecord(key: string, value: string): RecordDigest {
  const version1Text = value.replace(VERSION_1_UNHASHED, '')
  if (version1Text.length === value.length) return { digest: digestOfText(key, value) }
  return { digest: digestOfText(key, withoutExplanations(key, value)), version1Digest: digestOfText(key, version1Text) }
}

const modulo = (sum: number): number => sum - HASH_MODULUS * Math.floor(sum / HASH_MODULUS)

/**
 * The hash of a set of records, by the rule of the cluster version that those records state. It keeps the sum of each
 * version, so that `petrel upgrade` need not read the whole state again.
 */
export class StateHash {
  private sum = 0
  private version1Sum = 0
  private clusterVersion = 1

  /** Adds a record. Give the result to `remove` when the record changes or is deleted. */
  add(key: string, value: string): RecordDigest {
    if (key === SETTINGS_KEY) this.clusterVersion = (JSON.parse(value) as { version: number }).version
    const record = digestOfRecord(key, value)
    this.change(record, 1)
    return record
  }

  remove(record: RecordDigest): void {
    this.change(record, -1)
  }

  toString(): string {
    const sum = this.clusterVersion === 1 ? this.version1Sum : this.sum
    return sum.toString(16).padStart(2 * HASH_BYTES, '0')
  }

  private change({ digest, version1Digest = digest }: RecordDigest, sign: 1 | -1): void {
    this.sum = modulo(this.sum + sign * digest)
    this.version1Sum = modulo(this.version1Sum + sign * version1Digest)
  }
}
