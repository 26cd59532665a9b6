import { hash } from 'node:crypto'
import { assertDefined } from '../../src/base/assert.js'
import type { Operation } from './operation.js'

/**
 * A change to the model that takes effect at one instant between `call` and `return`. A step whose `return` is Infinity
 * need not take effect at all.
 */
export interface Step<State extends object> {
  call: number
  return: number
  /** The operation to report if the step fits nowhere in the order. */
  operation: Operation
  /**
   * Marks a step that only observes. When `apply` returns the very state that it was given, placing the step later
   * cannot help, so the search places it at once and tries no alternative.
   */
  observes?: boolean
  /**
   * Returns true if this state and every state that can follow it refuse the step. The search then backtracks at once,
   * instead of going on until the step's return.
   */
  missed?(state: State): boolean
  /** Returns the next state, or the reason why the step cannot happen in this state. States are compared as JSON. */
  apply(state: State): State | string
}

export type Outcome =
  | { verdict: 'linearizable' }
  | { verdict: 'undecided' }
  | { verdict: 'violation'; operation: Operation; reason: string }

/**
 * The call or the return of a step. Entries form a doubly linked list, in order of time, of the steps not yet placed.
 */
interface Entry<State extends object> {
  id: number
  step: Step<State>
  at: number
  /** For a call, the entry of its return. A return has none. */
  end?: Entry<State>
  before?: Link<State>
  after?: Entry<State>
}

type Link<State extends object> = Pick<Entry<State>, 'after'>

interface Move<State extends object> {
  entry: Entry<State>
  state: State
}

/**
 * Looks for an order of the steps that respects real time and that the model accepts. This is Wing and Gong's search
 * with Lowe's cache of visited positions. The search gives up after `limit` positions beyond one for each step.
 */
export function linearize<State extends object>(initial: State, steps: Step<State>[], limit: number): Outcome {
  const outcome = search(initial, steps, limit)
  if (outcome.verdict !== 'violation' || !steps.some((step) => 'missed' in step)) return outcome
  // A search that backtracks early through `missed` may blame the wrong operation. The search is therefore repeated
  // without that shortcut, and its culprit is reported if it finishes within the limit.
  const thorough = search(
    initial,
    steps.map((step) => ({ ...step, missed: undefined })),
    limit,
  )
  return thorough.verdict === 'violation' ? thorough : outcome
}

function search<State extends object>(initial: State, steps: Step<State>[], limit: number): Outcome {
  const head = listOf(steps)
  const seen = new Set<string>()
  const path: { taken: Entry<State>; others: Move<State>[] }[] = []
  let furthest: { id: number; depth: number; operation: Operation; reason: string } | undefined

  for (let state = initial; ;) {
    const { calls, due } = frontOf(head)
    if (!due || due.at === Infinity) return { verdict: 'linearizable' }
    // The earliest remaining return and the calls before it identify the set of placed steps. That takes far less
    // memory than one bit for each step.
    const position = hash('sha1', `${due.id} ${calls.map(({ id }) => id).join()} ${JSON.stringify(state)}`, 'base64')
    let moves: Move<State>[] = []
    if (!seen.has(position)) {
      if (seen.add(position).size > limit + steps.length) return { verdict: 'undecided' }
      const missed = calls.find(({ step }) => step.return < Infinity && step.missed?.(state))
      if (!missed) moves = movesFrom(state, calls)
      if (!furthest || (due.id - furthest.id || path.length - furthest.depth) > 0) {
        const { step } = missed ?? due
        const reason = step.apply(state)
        if (typeof reason === 'string') furthest = { id: due.id, depth: path.length, operation: step.operation, reason }
      }
    }

    let move = moves.pop()
    while (!move) {
      const last = path.pop()
      if (!last) {
        const { operation, reason } = assertDefined(furthest, 'a refused step')
        return { verdict: 'violation', operation, reason }
      }
      relink(last.taken)
      moves = last.others
      move = moves.pop()
    }
    unlink(move.entry)
    path.push({ taken: move.entry, others: moves })
    state = move.state
  }
}

/**
 * Lists the steps that can be placed next. The step with the earliest return comes last and so is tried first, which
 * means that a step with an unknown outcome is used only when no other works.
 */
function movesFrom<State extends object>(state: State, calls: Entry<State>[]): Move<State>[] {
  const moves: Move<State>[] = []
  for (const entry of calls) {
    const next = entry.step.apply(state)
    if (next === state && entry.step.observes) return [{ entry, state }]
    if (typeof next !== 'string') moves.push({ entry, state: next })
  }
  return moves.sort((a, b) => (b.entry.end?.id ?? 0) - (a.entry.end?.id ?? 0))
}

function frontOf<State extends object>(head: Link<State>): { calls: Entry<State>[]; due: Entry<State> | undefined } {
  const calls: Entry<State>[] = []
  let entry = head.after
  for (; entry?.end; entry = entry.after) calls.push(entry)
  return { calls, due: entry }
}

function listOf<State extends object>(steps: Step<State>[]): Link<State> {
  const entries = steps.flatMap((step): Entry<State>[] => {
    const end = { id: 0, step, at: step.return }
    return [{ id: 0, step, at: step.call, end }, end]
  })
  // At equal times calls are sorted before returns, so that the steps count as concurrent. The clock cannot tell which
  // came first.
  entries.sort((a, b) => (a.at === b.at ? Number(!a.end) - Number(!b.end) : a.at - b.at))
  const head: Link<State> = {}
  let before = head
  for (const [id, entry] of entries.entries()) {
    entry.id = id
    entry.before = before
    before = before.after = entry
  }
  return head
}

function unlink<State extends object>(call: Entry<State>): void {
  for (const entry of [call, call.end]) {
    if (entry?.before) entry.before.after = entry.after
    if (entry?.after) entry.after.before = entry.before
  }
}

function relink<State extends object>(call: Entry<State>): void {
  for (const entry of [call.end, call]) {
    if (entry?.before) entry.before.after = entry
    if (entry?.after) entry.after.before = entry
  }
}
