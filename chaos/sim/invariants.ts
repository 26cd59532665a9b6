import { assert } from '../../src/base/assert.js'
import type { Replica } from '../../src/replica/replica.js'

/** What must hold across all replicas at every moment of a run. */
export class Invariants {
  private readonly leaders = new Map<number, number>()
  private readonly committed = new Map<number, string>()
  private readonly hashes = new Map<number, string>()
  private readonly checkedThrough = new WeakMap<Replica, number>()

  check(replica: Replica): void {
    const { raft, applied, machine } = replica
    if (raft.role === 'leader') agree(this.leaders, raft.term, raft.id, 'a term has one leader')
    const checked = this.checkedThrough.get(replica)
    if (checked === applied) return
    assert(applied > (checked ?? -1), 'the applied index never falls')
    for (let index = Math.max(checked ?? 0, raft.log.base.index) + 1; index <= applied; index++) {
      agree(this.committed, index, JSON.stringify(raft.log.entry(index), ['term', 'stamp', 'data']), 'logs match')
    }
    agree(this.hashes, applied, machine.store.hash(), 'states are equal at equal indexes')
    this.checkedThrough.set(replica, applied)
  }
}

function agree<T>(seen: Map<number, T>, key: number, value: T, invariant: string): void {
  assert((seen.get(key) ?? value) === value, `${invariant} (at ${key})`)
  seen.set(key, value)
}
