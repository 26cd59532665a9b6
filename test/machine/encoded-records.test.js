import t from 'tap'
import { Prng } from '#chaos/random.js'
import { EncodedRecords } from '#src/machine/encoded-records.js'

t.test('encoded records behave as a map while they grow and shrink, whatever their ids', async (t) => {
  const [prng, records, model] = [new Prng(1), new EncodedRecords(Number), new Map()]
  const ids = Array.from({ length: 6000 }, (_, at) => [at, at * 1024, 2 ** 52 + at, 2 ** 60 + at * 4096][at % 4])
  for (const chanceToSet of [0.9, 0.5, 0.05, 0.9, 0]) {
    for (let step = 0; step < 20_000; step++) {
      const id = prng.pick(ids)
      const record = { digest: 2 ** 47 + step, bytes: step % 977, ...(prng.chance(0.1) && { version1Digest: step }) }
      if (prng.chance(chanceToSet)) {
        records.set(id, record, record.bytes)
        model.set(id, record)
      } else {
        records.delete(id)
        model.delete(id)
      }
    }
    t.equal(records.size, model.size)
    t.equal(JSON.stringify(ids.map((id) => records.get(id))), JSON.stringify(ids.map((id) => model.get(id))))
  }
})
