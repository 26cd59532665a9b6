// The lines of `petrel run show` about signals and repeats.
import type { RunView } from '../client/index.js'
import { counted, dateOf, shortened } from './output.js'

const timeOf = (words: string, time: number | null): string => (time === null ? '' : `, ${words} ${dateOf(time)}`)

export function describeWaits({ tasks, signals = {} }: RunView): string[] {
  const lines: string[] = []
  for (const [name, { state, signal, repeat, wakesAt }] of Object.entries(tasks)) {
    if (wakesAt != null && state === 'sleeping') lines.push(`${name} sleeps until ${dateOf(wakesAt)}`)
    else if (wakesAt != null) lines.push(`${name} has slept until ${dateOf(wakesAt)}, and waits for free memory`)
    if (signal && state === 'listening')
      lines.push(`${name} waits for the signal ${signal.name}${timeOf('until', signal.timeoutAt)}`)
    if (!repeat) continue
    const times = timeOf('which begins at', repeat.nextAt) + timeOf('and times out at', repeat.timeoutAt)
    const previous =
      'previous' in repeat ? `; its previous output was ${shortened(JSON.stringify(repeat.previous))}` : ''
    lines.push(`${name} is at iteration ${repeat.iteration}${times}${previous}`)
  }
  for (const [name, count] of Object.entries(signals))
    lines.push(`the run keeps ${counted(count, 'signal')} named ${name}, which no task has consumed`)
  return lines
}
