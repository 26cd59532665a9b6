import type { History } from '../../history/history.js'
import { groupBy, type Operation } from '../../history/operation.js'
import { type Summary, tally } from '../summary.js'
import { findingSection } from './finding.js'
import { grouped, type Markup, markup, table } from './markup.js'
import { seconds, timeline } from './timeline.js'

const MAX_FINDINGS = 30
const HEADLINES = { pass: 'Passed', violation: 'Violation found', undecided: 'Undecided' }

const STYLE = markup`
  body { font: 14px/1.45 system-ui, sans-serif; color: #1d2530; background: #fff; max-width: 1100px;
    margin: 28px auto; padding: 0 20px }
  h1 { margin: 0; color: var(--tone) } h2 { margin: 28px 0 6px } h3 { margin: 0; color: var(--tone) }
  .pass { --tone: #17703a } .violation { --tone: #b3261e } .undecided { --tone: #8a5a00 }
  code { background: #f1f3f6; padding: 3px 6px; border-radius: 4px; overflow-wrap: anywhere }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums }
  th, td { text-align: left; padding: 3px 8px; border-bottom: 1px solid #e3e7ec; vertical-align: top }
  th { color: #566170; font-weight: 600; white-space: nowrap } .number { text-align: right }
  .tables { display: flex; flex-wrap: wrap; gap: 16px 36px; align-items: flex-start }
  .finding { border-left: 4px solid var(--tone); padding: 2px 0 2px 14px; margin: 18px 0; overflow-x: auto }
  .finding table { width: 100%; font-size: 13px } .finding ul { color: #566170; padding-left: 18px }
  .message { white-space: pre-wrap; overflow-wrap: anywhere; margin: 4px 0 8px }
  .culprit { background: #fde9e7; font-weight: 600 }
  .span { width: 22%; vertical-align: middle } .span div { height: 9px; min-width: 2px; background: var(--ink) }
  .ok { --ink: #2f74c0 } .fail { --ink: #9aa5b1 } .unknown { --ink: #e39b13 } .tail { --ink: #9b59b6 }
  .fault { --ink: #d9743a } .leader { --ink: #2e8b6b } .culprit .span div { --ink: #b3261e }
  svg { width: 100%; font-size: 12px } text { fill: #566170 } rect, tspan[dx] { fill: var(--ink) }
  rect { shape-rendering: crispEdges } .title { font-weight: 600; fill: #1d2530 }
  .grid { stroke: #e9ecf0 } .mark { stroke: #b3261e; stroke-width: 1.5; stroke-dasharray: 5 3 }
  summary { cursor: pointer; margin: 20px 0 6px; font-weight: 600 }`

/** Renders the report as a single HTML page that needs no other file and runs no script. */
export function renderReport({ operations, run }: History, summary: Summary): string {
  const { verdict, findings, grants, faults, observed } = summary
  const clients = run && run.settings.clients + (run.settings.pythonClients ?? 0)
  const setting = run && `${run.settings.nodes} nodes, ${clients} clients and ${run.faults.length} faults`
  const shown = findings.slice(0, MAX_FINDINGS)
  const counts = [
    table(['language', 'grants'], Object.entries(grants)),
    table(['fault', 'times'], Object.entries(faults)),
    table(['seen', 'times'], Object.entries(observed)),
  ]
  const log = run?.faults.toSorted((a, b) => a.at - b.at).map((f) => [seconds(f.at), seconds(f.end), f.name, f.detail])
  return markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Petrel chaos: ${HEADLINES[verdict]}</title><style>${STYLE}</style></head><body>
<h1 class="${verdict}">Petrel chaos: ${HEADLINES[verdict]}</h1>
<p>${grouped(operations.length)} calls${run && ` in ${seconds(run.end.at)}, with ${setting}`}.
  ${findings[0] && markup`<a href="#findings">Findings: ${findings.length}</a>.`}</p>
${run && markup`<p><code>${run.settings.command}</code></p><h2>Timeline</h2>${timeline(run, operations, shown)}`}
${findings[0] && markup`<h2 id="findings">Findings</h2>${shown.map((finding) => findingSection(finding, run))}`}
${findings.length > shown.length && markup`<p>And ${findings.length - shown.length} more, which --json lists.</p>`}
<h2>What happened</h2>
<div class="tables">${callCounts(operations)}
  ${run && counts}
</div>
${log && markup`<details><summary>Every fault</summary>${table(['from', 'to', 'fault', 'what'], log)}</details>`}
</body></html>
`.text
}

function callCounts(operations: Operation[]): Markup {
  const kinds = [...groupBy(operations, ({ workload, f }) => `${workload}: ${f}`)]
  const rows = kinds
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([kind, calls]) => {
      const { ok, fail, unknown } = tally(calls)
      return [kind, ok, fail, unknown]
    })
  return table(['call', 'succeeded', 'not applied', 'in doubt'], rows)
}
