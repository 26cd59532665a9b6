import { fieldsText, resultText, shortened } from '../../history/format.js'
import type { Run } from '../../history/history.js'
import type { Finding, Operation } from '../../history/operation.js'
import { type Markup, markup } from './markup.js'
import { seconds } from './timeline.js'

/** A fault that ended up to this long before a finding is listed with it, since it may still be the cause. */
const AFTERMATH_MS = 3000

export function findingSection(finding: Finding, run: Run | undefined): Markup {
  const { kind, check, message, at, context } = finding
  const when = at !== undefined && (run ? ` at ${seconds(at)}` : ` at line ${at}`)
  const faults =
    run?.faults.filter((fault) => at !== undefined && fault.at <= at && at <= fault.end + AFTERMATH_MS) ?? []
  const nearby = faults.map(
    (fault) => markup`<li>${fault.name}, ${seconds(fault.at)} to ${seconds(fault.end)}: ${fault.detail}</li>`,
  )
  const title = kind === 'violation' ? 'Violation' : 'Undecided'
  return markup`<section class="finding ${kind}"><h3>${title}: ${check}${when}</h3>
    <p class="message">${message}</p>
    ${nearby.length > 0 && markup`<ul>${nearby}</ul>`}
    ${context.length > 0 && callTable(finding, run ? 'ms' : 'line')}</section>`
}

function callTable({ context, culprits }: Finding, unit: 'ms' | 'line'): Markup {
  const moments = context.flatMap((operation) => [operation.call, operation.return]).filter(Number.isFinite)
  const [first, last] = [Math.min(...moments), Math.max(...moments)]
  const percent = (at: number): number => (100 * (Math.min(at, last) - first)) / (last - first || 1)
  const time = (at: number): string => (at === Infinity ? '' : at.toFixed(unit === 'ms' ? 1 : 0))
  const row = (operation: Operation): Markup => {
    const { process, f, key, input, call, status, return: returned } = operation
    const place = `margin-left:${percent(call).toFixed(1)}%;width:${(percent(returned) - percent(call)).toFixed(1)}%`
    return markup`<tr class="${culprits.includes(operation) && 'culprit'}"><td>${process}</td><td>${key}</td>
      <td>${f} ${shortened(fieldsText(input))}</td><td>${shortened(resultText(operation)) || status}</td>
      <td class="number">${time(call)}</td><td class="number">${time(returned)}</td>
      <td class="span"><div class="${status}" style="${place}"></div></td></tr>`
  }
  return markup`<table><tr><th>client</th><th>key</th><th>call</th><th>result</th>
    <th class="number">began (${unit})</th><th class="number">returned</th><th></th></tr>${context.map(row)}</table>`
}
