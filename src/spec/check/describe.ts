import { printable } from '../../api/errors.js'
import type { ModelStep } from './model.js'
import { type Finding, NO_DEADLOCK, type TraceStep } from './report.js'

const EVENTS: Record<ModelStep['event'], (name: string) => string> = {
  fire: (name) => `${name} fires`,
  start: (name) => `${name} starts`,
  finish: (name) => `${name} finishes`,
  abort: (name) => `${name} aborts`,
  resolve: (name) => `an operator rolls back ${name}`,
  join: (name) => `one ${name} enrols`,
  leave: (name) => `one ${name} leaves`,
  return: (name) => `${name} comes back`,
  probe: (name) => `${name} is allowed`,
}

const MAX_BLOCKED = 20
const MAX_COLUMN_WIDTH = 40
const MAX_SUMMARY_LENGTH = 2000

function eventOf(step: TraceStep): string {
  return step.event === 'omitted' ? `(${step.steps} more steps)` : EVENTS[step.event](step.name)
}

export function describeValues(values: Record<string, number>): string {
  return Object.entries(values)
    .map(([name, value]) => `${name} = ${value}`)
    .join(', ')
}

/** Formats a finding as several lines, for a terminal. */
export function describeFinding({ message, trace, repeat, marking, blocked, hint }: Finding): string[] {
  const lines = [message]
  let number = 0
  const addSteps = (steps: TraceStep[]): void => {
    const width = steps.reduce((most, step) => Math.max(most, Math.min(MAX_COLUMN_WIDTH, eventOf(step).length)), 0)
    for (const step of steps) {
      number += step.event === 'omitted' ? step.steps : 1
      if (step.event === 'omitted') lines.push(`       ${eventOf(step)}`)
      else {
        const changes = Object.entries(step.changes).map(([place, [from, to]]) => `${place} ${from} → ${to}`)
        lines.push(`  ${`${number}.`.padStart(4)} ${eventOf(step).padEnd(width)}  ${changes.join(', ')}`)
      }
    }
  }
  addSteps(trace)
  if (repeat) {
    lines.push(`  ${trace.length > 0 ? 'then ' : ''}again and again:`)
    addSteps(repeat)
  }
  if (marking) {
    lines.push(
      `  ${trace.length > 0 ? 'marking' : 'in the initial marking'}: ${describeValues(marking) || 'no tokens'}`,
    )
  }
  const reasons = Object.entries(blocked ?? {})
  lines.push(...reasons.slice(0, MAX_BLOCKED).map(([action, reason]) => `  ${action}: ${reason}`))
  if (reasons.length > MAX_BLOCKED) lines.push(`  and ${reasons.length - MAX_BLOCKED} more, which --json lists`)
  if (hint) lines.push(`  hint: ${hint}`)
  return lines
}

/** Formats a finding as one line, for an error message. */
export function summarizeFinding({ message, trace, repeat, hint }: Finding): string {
  const after = trace.length > 0 ? `, after: ${trace.map(eventOf).join(', ')}` : ''
  return `${message}${after}${repeat ? `, by repeating: ${repeat.map(eventOf).join(', ')}` : ''}${hint ? ` (${hint})` : ''}`
}

/** Formats the first of some findings as one line of bounded length, and says how many more there are. */
export function summarizeFindings([first, ...others]: Finding[]): string {
  const summary = first ? summarizeFinding(first).slice(0, MAX_SUMMARY_LENGTH) : ''
  return printable(`${summary}${others.length > 0 ? ` (and ${others.length} more)` : ''}`)
}

/** Returns a warning that names the claims which a bounded check has left open, or no warning if there are none. */
export function warnOfUndecided(claims: string[]): string[] {
  if (claims.length === 0) return []
  const questions = claims.map((claim) => `whether ${claim === NO_DEADLOCK ? 'there is a deadlock' : `${claim} holds`}`)
  return [printable(`not decided within the bound: ${questions.join('; ').slice(0, MAX_SUMMARY_LENGTH)}`)]
}
