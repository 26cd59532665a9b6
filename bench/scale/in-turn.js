// Compares the costs of several loads. They are measured in turn, so that noise affects them alike.
import { median } from '../support/figures.js'
import { measureLoop } from '../support/loop.js'

/**
 * Each load has `servers`, and `prepare()`, which resolves with its steps. Resolves with a list for each load, which has
 * the nodes' processor time for one step in each turn.
 */
export async function costsInTurn(loads, { warmSeconds, turns, turnSeconds }) {
  const prepared = []
  for (const { servers, prepare } of loads) {
    const steps = await prepare()
    await measureLoop(servers, steps, warmSeconds)
    prepared.push({ servers, steps, costs: [] })
  }
  for (let turn = 0; turn < turns; turn++) {
    for (const { servers, steps, costs } of prepared)
      costs.push((await measureLoop(servers, steps, turnSeconds)).nodesCpu)
  }
  return prepared.map(({ costs }) => costs)
}

/** Returns the median of the turns' ratios, as text. */
export const pairedRatio = (above, below) => median(above.map((cost, turn) => cost / below[turn])).toFixed(2)
