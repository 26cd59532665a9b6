import assert from 'node:assert/strict'
import { seededRandom } from '#chaos/random.js'
import { Raft } from '#src/raft/raft.js'
import { DEFAULT_RAFT_SETTINGS } from '#src/raft/types.js'

export const TIMEOUT = DEFAULT_RAFT_SETTINGS.electionTimeoutMs
const STEP_MS = 5

export const membersOf = (ids) => ids.map((id) => ({ id, name: `n${id}`, key: '', peer: '', endpoint: '' }))
export const dataOf = ({ log }, through = log.last.index) =>
  Array.from({ length: through - log.base.index }, (_, at) => log.entry(log.base.index + at + 1).data).filter(Boolean)
export const committedOf = (raft) => dataOf(raft, raft.log.commit)

/** Bare Raft instances, moved by hand. Time stands still and messages take none, unless a story says otherwise. */
export class RaftGroup {
  now = 0
  /** Every message that was sent, delivered or not. */
  sent = []
  #members = new Map()
  #filters = new Set()
  #leaders = new Map()
  #committed = new Map()

  constructor({ size = 3, voters, seed = 1, ...settings } = {}) {
    const ids = Array.from({ length: size }, (_, at) => at + 1)
    const membership = { members: membersOf(ids), voters: voters ?? ids, outgoing: [], revision: 0, lastId: size }
    this.settings = { ...DEFAULT_RAFT_SETTINGS, ...settings }
    this.random = seededRandom(seed)
    for (const id of ids) {
      const base = { index: 0, term: 0, stamp: 0, membership }
      this.#members.set(id, { stored: { hardState: { term: 0, vote: null }, base, entries: [] } })
      this.restart(id)
    }
  }

  node = (id) => this.#members.get(id).raft
  stored = (id) => this.#members.get(id).stored
  reads = (id) => this.#members.get(id).reads

  get leader() {
    const live = [...this.#members.values()].filter(({ up }) => up).map(({ raft }) => raft)
    return live.filter(({ role }) => role === 'leader').sort((a, b) => b.term - a.term)[0]
  }

  /** Has a node stand now, as it would in a hand-over. */
  stand(id) {
    this.node(id).step(id, { type: 'timeout-now', term: this.node(id).term })
    this.settle()
    return this.node(id)
  }

  elect(id) {
    assert.equal(this.stand(id).role, 'leader')
    return this.node(id)
  }

  propose(id, ...data) {
    for (const item of data) assert.equal(this.node(id).propose(item), 'accepted')
    this.settle()
  }

  crash(id) {
    this.#members.get(id).up = false
  }

  restart(id) {
    const member = this.#members.get(id)
    const { settings, random } = this
    const stored = structuredClone(member.stored)
    const raft = new Raft({ id, stored, commit: stored.base.index, settings, random, now: () => this.now })
    Object.assign(member, { raft, up: true, write: undefined, writesAllowed: Infinity, reads: [] })
  }

  /** The disk completes this many more writes. */
  allowWrites(id, count) {
    this.#members.get(id).writesAllowed = count
    this.settle()
  }

  /** Drops what matches, until the returned function is called. That also gives back what was dropped. */
  drop(matches) {
    const dropped = []
    const filter = (packet) => matches(packet) && dropped.push(packet)
    this.#filters.add(filter)
    return () => {
      this.#filters.delete(filter)
      return dropped
    }
  }

  /** Cuts these nodes off from the rest. */
  split(...ids) {
    return this.drop(({ from, to }) => ids.includes(from) !== ids.includes(to))
  }

  inject(packets) {
    for (const { from, to, message } of packets) this.node(to).step(from, structuredClone(message))
    this.settle()
  }

  elapse(ms) {
    for (const end = this.now + ms; this.now < end; this.settle()) this.now += STEP_MS
  }

  until(condition, limitMs = 10 * TIMEOUT) {
    for (const end = this.now + limitMs; !condition(); this.elapse(STEP_MS)) {
      assert(this.now < end, `not within ${limitMs} ms: ${condition}`)
    }
  }

  settle() {
    while ([...this.#members.values()].filter((member) => member.up && this.#turn(member)).length > 0);
  }

  #turn(member) {
    const { raft } = member
    const { messages, reads } = raft.advance()
    member.reads.push(...reads)
    this.#checkSafety(raft)
    for (const { to, message } of messages) {
      const packet = { from: raft.id, to, message: structuredClone(message) }
      this.sent.push(packet)
      if ([...this.#filters].some((drops) => drops(packet)) || !this.#members.get(to).up) continue
      this.node(to).step(raft.id, structuredClone(message))
    }
    return this.#write(member) || messages.length > 0
  }

  #write(member) {
    const { raft, stored } = member
    if (!member.write && raft.needsWrite) member.write = structuredClone(raft.beginWrite())
    if (!member.write || member.writesAllowed === 0) return false
    const { hardState, snapshot, entries } = member.write
    stored.hardState = hardState
    if (snapshot) Object.assign(stored, { base: snapshot, entries: [] })
    if (entries[0]) stored.entries.splice(entries[0].index - stored.base.index - 1, Infinity, ...entries)
    member.write = undefined
    member.writesAllowed--
    raft.finishWrite()
    return true
  }

  #checkSafety({ id, role, term, log }) {
    const agree = (seen, key, value, invariant) => {
      assert.equal(seen.get(key) ?? value, value, invariant)
      seen.set(key, value)
    }
    if (role === 'leader') agree(this.#leaders, term, id, 'a term has one leader')
    for (let index = log.base.index + 1; index <= log.commit; index++) {
      agree(this.#committed, index, `${log.termAt(index)} ${log.entry(index).data}`, 'committed entries never change')
    }
  }
}
