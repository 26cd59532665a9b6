// Measures what history costs the lock rate, and how fast a query over many records is.
// Usage: node bench/history.js [cost] [query] [--rounds 20] [--records 10000000]
import { parseArgs } from 'node:util'
import { measureCost } from './history/cost.js'
import { measureQueries } from './history/queries.js'
import { hardware } from './support/figures.js'

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '20' }, records: { type: 'string', default: '10000000' } },
})
const wants = (scene) => positionals.length === 0 || positionals.includes(scene)
console.log(hardware())
if (wants('cost')) await measureCost(Number(values.rounds))
if (wants('query')) await measureQueries(Number(values.records))
