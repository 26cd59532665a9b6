import t from 'tap'
import { spawnFor } from '../support/real.js'

t.setTimeout(180_000)

t.test(
  'the example llm keeps to its limits through a killed leader, a frozen leader and a killed worker',
  async (t) => {
    const example = spawnFor(t, [process.execPath, 'examples/llm/main.js', '--only-limits'])
    const { status, stdout, stderr } = await example.result()
    t.comment(stdout)
    t.same([status, stderr], [0, ''])
    const peaks = [...stdout.matchAll(/at most (\d+) requests and (\d+) tokens in any 900 ms/g)]
    t.equal(peaks.length, 4)
    for (const [line, requests, tokens] of peaks) t.ok(Number(requests) <= 50 && Number(tokens) <= 20_000, line)
  },
)
