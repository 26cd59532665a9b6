// Encodes records in blocks. A block's body is its span, the length of its list of texts, that list as JSON, and its
// rows. A row is a series of variable-length integers, in which a text is its position in the list and 0 is null.
import type { Activity, ActivityType, Outcome } from '../../api/history.js'
import { toFrame } from './checksum.js'

/** The log indexes and the dates that some records cover. Both ends are included. */
export interface Span {
  firstIndex: number
  lastIndex: number
  since: number
  until: number
}

/** A record's place in history: the index of its log entry, and its number among the records of that entry. */
export interface Position {
  index: number
  ordinal: number
}

export type StoredRecord = Activity & Position & { at: number }

export interface Block extends Span {
  frame: Buffer
}

export const comparePositions = (a: Position, b: Position): number => a.index - b.index || a.ordinal - b.ordinal

const SPAN_FIELDS = ['firstIndex', 'lastIndex', 'since', 'until'] as const
const TEXTS_START = 8 * SPAN_FIELDS.length + 4
const NUMBERS_PER_ROW = 15
const MAX_NUMBER_BYTES = 8

/** Collects the records of one block. This runs for every grant on every node, so it allocates nothing for a row. */
export class BlockWriter {
  private rows = Buffer.allocUnsafeSlow(4096)
  private length = 0
  private readonly texts = new Map<string, number>()
  private textLength = 0
  private readonly span: Span = { firstIndex: 0, lastIndex: 0, since: 0, until: 0 }
  private previousAt = 0

  /** About how many bytes the block has. */
  get size(): number {
    return this.length + this.textLength
  }

  add(record: Activity, index: number, ordinal: number, at: number): void {
    const { span } = this
    const { sessions, actions, details } = record
    if (this.length === 0) Object.assign(span, { firstIndex: index, since: at, until: at })
    span.lastIndex = index
    if (at < span.since) span.since = at
    if (at > span.until) span.until = at
    const needed = this.length + MAX_NUMBER_BYTES * (NUMBERS_PER_ROW + 2 * sessions.length)
    if (needed > this.rows.length) this.rows = Buffer.concat([this.rows], 2 * needed)
    this.putNumber(index - span.firstIndex)
    this.putNumber(ordinal)
    // A clock can be set back, so the step from the previous date carries its sign in its lowest bit.
    const step = at - this.previousAt
    this.putNumber(step < 0 ? -2 * step - 1 : 2 * step)
    this.previousAt = at
    this.putText(record.type)
    this.putText(record.client)
    this.putText(record.label)
    this.putText(record.token)
    this.putText(record.outcome)
    this.putText(record.operation)
    this.putText(details && JSON.stringify(details))
    this.putOptional(record.lease)
    this.putOptional(record.fence)
    this.putOptional(record.waitedMs)
    this.putOptional(record.heldMs)
    this.putNumber(sessions.length)
    for (let part = 0; part < sessions.length; part++) {
      this.putText(sessions[part] ?? null)
      this.putText(actions[part] ?? null)
    }
  }

  /** Returns the records so far as a block, or undefined if there are none. */
  toBlock(): Block | undefined {
    if (this.length === 0) return undefined
    const texts = Buffer.from(JSON.stringify([...this.texts.keys()]))
    const header = Buffer.alloc(TEXTS_START)
    SPAN_FIELDS.forEach((field, at) => header.writeDoubleLE(this.span[field], 8 * at))
    header.writeUInt32LE(texts.length, TEXTS_START - 4)
    return { ...this.span, frame: toFrame(header, texts, this.rows.subarray(0, this.length)) }
  }

  clear(): void {
    this.length = this.textLength = this.previousAt = 0
    this.texts.clear()
  }

  private putText(text: string | null): void {
    let id = text === null ? 0 : this.texts.get(text)
    if (id === undefined) {
      this.texts.set(text as string, (id = this.texts.size + 1))
      this.textLength += (text as string).length + 3
    }
    this.putNumber(id)
  }

  private putOptional(value: number | null): void {
    this.putNumber(value === null ? 0 : Math.max(0, Math.round(value)) + 1)
  }

  private putNumber(value: number): void {
    const { rows } = this
    // A fence or a date can exceed 32 bits, so this divides instead of shifting.
    for (; value >= 128; value = Math.floor(value / 128)) rows[this.length++] = (value & 127) | 128
    rows[this.length++] = value
  }
}

/** What a row must have. A field that is undefined matches everything. */
export interface RowFilter {
  type?: string
  client?: string
  label?: string
  token?: string
  session?: string
  /** If this is set, then a row must have a session for which it returns true. */
  coversSession?: (session: string) => boolean
  since: number
  until: number
  before: Position
}

/** The texts that a block must contain if any of its rows is to match. */
export const textsRequiredBy = ({ type, client, label, token, session }: RowFilter): string[] =>
  [session, client, label, token, type].filter((text) => text !== undefined)

export const mayMatch = (span: Span, { since, until, before }: RowFilter): boolean =>
  span.until >= since && span.since <= until && comparePositions({ index: span.firstIndex, ordinal: 0 }, before) < 0

export class BlockReader {
  readonly span: Span
  private readonly encodedTexts: Buffer
  private offset: number

  constructor(private readonly body: Buffer) {
    const [firstIndex = 0, lastIndex = 0, since = 0, until = 0] = SPAN_FIELDS.map((_, at) => body.readDoubleLE(8 * at))
    this.span = { firstIndex, lastIndex, since, until }
    this.offset = TEXTS_START + body.readUInt32LE(TEXTS_START - 4)
    this.encodedTexts = body.subarray(TEXTS_START, this.offset)
  }

  texts(): string[] {
    return JSON.parse(this.encodedTexts.toString()) as string[]
  }

  /** Returns the matching records, oldest first. Call it only once. */
  find(filter: RowFilter): StoredRecord[] {
    if (!mayMatch(this.span, filter)) return []
    if (!textsRequiredBy(filter).every((text) => this.encodedTexts.includes(JSON.stringify(text)))) return []
    const texts = this.texts()
    const covered = filter.coversSession && texts.map(filter.coversSession)
    if (covered && !covered.includes(true)) return []
    return this.findRows(filter, texts, covered)
  }

  private findRows(filter: RowFilter, texts: string[], covered: boolean[] | undefined): StoredRecord[] {
    const idOf = (text: string | undefined): number => (text === undefined ? 0 : texts.indexOf(text) + 1 || -1)
    const textOf = (id: number): string | null => texts[id - 1] ?? null
    const optional = (stored: number): number | null => (stored === 0 ? null : stored - 1)
    const wanted = {
      type: idOf(filter.type),
      client: idOf(filter.client),
      label: idOf(filter.label),
      token: idOf(filter.token),
      session: idOf(filter.session),
    }
    const found: StoredRecord[] = []
    const parts: number[] = []
    for (let at = 0; this.offset < this.body.length;) {
      const index = this.span.firstIndex + this.next()
      const ordinal = this.next()
      const step = this.next()
      at += step % 2 === 0 ? step / 2 : -(step + 1) / 2
      const type = this.next()
      const client = this.next()
      const label = this.next()
      const token = this.next()
      const outcome = this.next()
      const operation = this.next()
      const details = this.next()
      const lease = this.next()
      const fence = this.next()
      const waitedMs = this.next()
      const heldMs = this.next()
      const partsEnd = 2 * this.next()
      let hasSession = wanted.session === 0
      let isCovered = covered === undefined
      for (let part = 0; part < partsEnd; part += 2) {
        const session = (parts[part] = this.next())
        parts[part + 1] = this.next()
        hasSession ||= session === wanted.session
        isCovered ||= covered?.[session - 1] === true
      }
      if (!hasSession || !isCovered || at < filter.since || at > filter.until) continue
      if ((wanted.type && type !== wanted.type) || (wanted.client && client !== wanted.client)) continue
      if ((wanted.label && label !== wanted.label) || (wanted.token && token !== wanted.token)) continue
      if (comparePositions({ index, ordinal }, filter.before) >= 0) break
      const [sessions, actions]: [string[], string[]] = [[], []]
      for (let part = 0; part < partsEnd; part++) {
        const text = textOf(parts[part] ?? 0)
        if (text !== null) (part % 2 === 0 ? sessions : actions).push(text)
      }
      found.push({
        index,
        ordinal,
        at,
        type: textOf(type) as ActivityType,
        sessions,
        actions,
        client: textOf(client),
        label: textOf(label),
        lease: optional(lease),
        fence: optional(fence),
        waitedMs: optional(waitedMs),
        heldMs: optional(heldMs),
        outcome: textOf(outcome) as Outcome | null,
        token: textOf(token),
        operation: textOf(operation),
        details: details === 0 ? null : (JSON.parse(textOf(details) ?? 'null') as Activity['details']),
      })
    }
    return found
  }

  private next(): number {
    const { body } = this
    let byte = body[this.offset++] ?? 0
    if (byte < 128) return byte
    let value = byte & 127
    for (let scale = 128; byte >= 128; scale *= 128) value += ((byte = body[this.offset++] ?? 0) & 127) * scale
    return value
  }
}
