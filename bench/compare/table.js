import { median, printTable, rounded, spread } from '../support/figures.js'
import { entriesOf } from './contests.js'
import { labelOf, SYSTEMS } from './systems.js'

const valuesOf = (samples, field) => samples.map((sample) => sample[field])

/** Pairs the samples turn by turn. A system that failed has fewer turns than the other. */
function ratioOf(own, other) {
  const ratios = own.slice(0, other.length).map((value, turn) => value / other[turn])
  return ratios.length > 0 ? spread(ratios) : ''
}

function printCosts(entries, samples) {
  const rows = entries.map((entry) => {
    const turns = samples.get(entry)
    const { tuning = {}, nodesCpu } = turns[0]
    const cpu = () => ['nodesCpu', 'clientCpu'].map((field) => rounded(median(valuesOf(turns, field)))).join(' + ')
    const idle = spread(turns.map(({ othersCores }) => Math.round(100 * othersCores)))
    return [
      entry.workload,
      `${labelOf(entry)} (${entry.system})`,
      nodesCpu === undefined ? '' : cpu(),
      idle,
      Object.entries(tuning)
        .map((pair) => pair.join(': '))
        .join(', '),
    ]
  })
  const head = ['workload', 'system', 'µs of CPU for each: servers + client', 'idle systems, % of a core', 'tuning']
  if (rows.length > 0) printTable([head, ...rows])
}

/** Prints what each operation cost, and then a line for each pair of Petrel and another system. */
export function printResults(rows, samples, moreLines) {
  printCosts(
    entriesOf(rows).filter((entry) => samples.has(entry)),
    samples,
  )
  const lines = rows.flatMap(({ title, own, others, field }) => {
    const values = valuesOf(samples.get(own) ?? [], field)
    const peers = others
      .filter((other) => samples.has(other))
      .map((other) => {
        const theirs = valuesOf(samples.get(other), field)
        const durability = SYSTEMS[other.system].durability
        return [`${labelOf(other)}: ${spread(theirs)}`, durability, ratioOf(values, theirs)]
      })
    if (peers.length === 0 && values.length > 0) peers.push(['', '', ''])
    const first = [title, values.length > 0 ? spread(values) : '']
    return peers.map((cells, at) => [...(at === 0 ? first : ['', '']), ...cells])
  })
  const head = ['workload', `Petrel, ${SYSTEMS.petrel.durability}`, 'compared with', 'its durability', 'ratio']
  printTable([head, ...lines, ...moreLines])
}
