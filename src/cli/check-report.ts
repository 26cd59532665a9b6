// Formats the checker's report for a terminal.
import { ACTION_KINDS } from '../api/protocol.js'
import { describeFinding, describeValues } from '../spec/check/describe.js'
import { NO_DEADLOCK, type Report } from '../spec/check/report.js'
import { counted } from './output.js'

const NAMES_OF_A_KIND = 30

const STOPS: Record<NonNullable<Report['stopped']>, string> = {
  states: 'stopped at --max-states',
  memory: 'stopped before the states outgrew the memory',
  work: 'stopped at the limit on work',
  overflow: `stopped because a place would hold more than ${Number.MAX_SAFE_INTEGER} tokens`,
  unbounded: 'stopped because the states have no end',
  cutoff: 'left out the higher values of a counter',
}

export function describeReport(report: Report): string[] {
  const { findings, warnings, forAll } = report
  const blocks = [...findings, ...warnings.map((warning) => ({ ...warning, message: `warning: ${warning.message}` }))]
  return [
    ...(forAll
      ? [`${report.name}: for every value of ${forAll.params.join(' and ')} from 1 up`]
      : describeSearch(report)),
    ...(report.complete && !forAll ? [] : describeClaims(report)),
    ...report.notes.map((note) => `  note: ${note}`),
    ...blocks.flatMap((block, at) => [
      ...(block.kind === 'dead-action' && blocks[at - 1]?.kind === block.kind ? [] : ['']),
      ...describeFinding(block),
    ]),
    '',
    describeVerdict(report),
  ]
}

function describeSearch(report: Report): string[] {
  const { stopped, kinds } = report
  const sizes = [
    counted(report.places, 'place'),
    counted(report.transitions, report.source === 'net' ? 'transition' : 'action'),
    counted(report.states, 'state'),
    counted(report.edges, 'edge'),
    `at most ${counted(report.maxTokens, 'token')} in a place${stopped ? ' so far' : ''}`,
  ]
  const lines = [...ACTION_KINDS, null].flatMap((kind) => {
    const names = Object.keys(kinds).filter((name) => kinds[name] === kind)
    const more = names.length > NAMES_OF_A_KIND ? ` and ${names.length - NAMES_OF_A_KIND} more` : ''
    return names.length > 0
      ? [`  ${kind ?? 'of unknown kind'}: ${names.slice(0, NAMES_OF_A_KIND).join(', ')}${more}`]
      : []
  })
  return [`${report.name}: ${sizes.join(', ')}`, ...lines]
}

function describeClaims({ proved, undecided }: Report): string[] {
  const describe = (claim: string): string => (claim === NO_DEADLOCK ? 'there is no deadlock' : claim)
  return [
    ...proved.map((claim) => `  proved: ${describe(claim)}`),
    ...undecided.map((claim) => `  neither proved nor broken: ${describe(claim)}`),
  ]
}

function describeVerdict({ findings, warnings, undecided, stopped, forAll }: Report): string {
  const isOpen = undecided.length > 0
  const where = forAll?.failsAt ? ` with ${describeValues(forAll.failsAt)}, the smallest value found to fail` : ''
  const withoutFinding = forAll
    ? isOpen
      ? 'undecided: there is no proof for every value, and no value was found to fail'
      : 'proved for every value'
    : isOpen
      ? 'undecided: no finding so far'
      : stopped
        ? 'clean, by a proof that does not list the states'
        : 'clean'
  return [
    findings.length > 0 ? counted(findings.length, 'finding') + where : withoutFinding,
    ...(warnings.length > 0 ? [counted(warnings.length, 'warning')] : []),
    ...(stopped && !forAll && (isOpen || stopped === 'unbounded') ? [`the search ${STOPS[stopped]}`] : []),
  ].join('; ')
}
