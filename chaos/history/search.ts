import { hash } from 'node:crypto'
import { present } from '../../src/base/assert.js'
import type { Operation } from './operation.js'

/** Something that takes effect at one moment from `call` to `return`. If `return` is Infinity, it need not at all. */
export interface Step<State extends object> {
  call: number
  return: number
  /** What to blame if the step fits nowhere. */
  operation: Operation
  /** A promise that wherever the step returns the very state it was given, no later moment would suit it better. */
  observes?: boolean
  /** Whether this state and all that can follow it refuse the step. It spares a search up to the step's return. */
  missed?(state: State): boolean
  /** The next state, or the reason why the step cannot happen in this one. States are compared as JSON. */
  apply(state: State): State | string
}

export type Outcome =
  | { verdict: 'linearizable' }
  | { verdict: 'undecided' }
  | { verdict: 'violation'; operation: Operation; reason: string }

/** A call or a return, in a list by time of those whose steps are yet to be placed. */
interface Entry<State extends object> {
  id: number
  step: Step<State>
  at: number
  /** Only a call has one. */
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
 * Looks for an order of the steps that respects real time and that the model accepts. This is the search of Wing and
 * Gong with Lowe's memory of where it has been. It gives up after `limit` positions beyond one for each step.
 */
export function linearize<State extends object>(initial: State, steps: Step<State>[], limit: number): Outcome {
  const outcome = search(initial, steps, limit)
  if (outcome.verdict !== 'violation' || !steps.some((step) => 'missed' in step)) return outcome
  // A search that turns back early may blame a bystander, so a thorough one names the culprit if it can.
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
    // The first return and the calls before it tell which steps are placed, in far less than a bit for each step.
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
        const { operation, reason } = present(furthest, 'a refused step')
        return { verdict: 'violation', operation, reason }
      }
      putBack(last.taken)
      moves = last.others
      move = moves.pop()
    }
    lift(move.entry)
    path.push({ taken: move.entry, others: moves })
    state = move.state
  }
}

/** The most urgent comes last and is tried first, so a step in doubt is used only when nothing else will do. */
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
  // Calls go first at equal times, since the clock cannot tell which came first.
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

function lift<State extends object>(call: Entry<State>): void {
  for (const entry of [call, call.end]) {
    if (entry?.before) entry.before.after = entry.after
    if (entry?.after) entry.after.before = entry.before
  }
}

function putBack<State extends object>(call: Entry<State>): void {
  for (const entry of [call.end, call]) {
    if (entry?.before) entry.before.after = entry
    if (entry?.after) entry.after.before = entry
  }
}
