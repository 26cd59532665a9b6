import { median, printTable, rounded, spread } from '../support/figures.js'

/** The figures that a round reports. `lower` marks a figure for which less is better. */
export const FIGURES = {
  writes: { title: 'durable writes a second' },
  locks: { title: 'lock and unlock, a second' },
  handOffs: { title: 'hand-offs of one lock a second' },
  latency: { title: "one client's write, ms", lower: true },
  killed: { title: 'pause, leader killed, ms', lower: true },
  frozen: { title: 'pause, leader frozen, ms', lower: true },
  matched: { title: 'pause, frozen, matched timeouts, ms', lower: true },
}

const distinct = (samples, key) => [...new Set(samples.map((sample) => sample[key]))]
const valuesOf = (samples, key = 'value') => samples.map((sample) => sample[key])

function bestOf(groups, { lower }) {
  const ranked = groups.filter((samples) => samples.length > 0)
  return ranked.sort((a, b) => (median(valuesOf(a)) - median(valuesOf(b))) * (lower ? 1 : -1))[0]
}

/** Returns a client's samples for whichever placement of its connections suits it best. */
function samplesOf(all, figure, client) {
  const own = all.filter((sample) => sample.figure === figure && sample.client === client)
  const byPlace = distinct(own, 'place').map((place) => own.filter((sample) => sample.place === place))
  return bestOf(byPlace, FIGURES[figure]) ?? []
}

export function printComparison(all) {
  const clients = distinct(all, 'client')
  const rows = distinct(all, 'figure').map((figure) => ({
    figure,
    cells: clients.map((client) => samplesOf(all, figure, client)),
  }))
  const ratioIn = ({ figure, cells }) => {
    const own = cells[clients.indexOf('Petrel')]
    const peer = bestOf(
      cells.filter((cell) => cell !== own),
      FIGURES[figure],
    )
    return own && peer ? (median(valuesOf(own)) / median(valuesOf(peer))).toFixed(2) : ''
  }
  const show = (cells, format) => cells.map((samples) => (samples.length > 0 ? format(samples) : ''))
  const compares = clients.includes('Petrel') && clients.length > 1
  printTable([
    ['median (range)', ...clients, ...(compares ? ['Petrel / better peer'] : [])],
    ...rows.map((row) => [
      FIGURES[row.figure].title,
      ...show(row.cells, (cell) => spread(valuesOf(cell))),
      ...(compares ? [ratioIn(row)] : []),
    ]),
  ])
  const costs = rows.filter(({ cells }) => cells.flat().some(({ nodesCpu }) => nodesCpu !== undefined))
  const cost = (cell) => ['nodesCpu', 'clientCpu'].map((key) => rounded(median(valuesOf(cell, key)))).join(' + ')
  if (costs.length === 0) return
  printTable([
    ['µs of CPU for each: three nodes + client', ...clients],
    ...costs.map(({ figure, cells }) => [figure, ...show(cells, cost)]),
  ])
}
