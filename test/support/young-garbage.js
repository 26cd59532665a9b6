// Tunes V8 as a node does, makes objects that outlive a collection, and prints the largest semi-space that it saw, in MiB.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { getHeapSpaceStatistics } from 'node:v8'
import { keepYoungGenerationSmall, tuneForServing } from '#src/node/v8-tuning.js'

keepYoungGenerationSmall()
tuneForServing()
const kept = Array(100_000)
let largest = 0
for (let made = 0; made < 1_500_000; made++) {
  kept[made % kept.length] = { list: [made] }
  if (made % 5000 !== 0) continue
  await nextTurn()
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')
  // While a major collection finishes its marking, Node 26 lets a full semi-space overflow, page by page. The sum is
  // therefore the capacity only while the space has room.
  if (young.space_available_size < 2 ** 20) continue
  largest = Math.max(largest, young.space_used_size + young.space_available_size)
}
console.log(Math.round(largest / 2 ** 20))
