import t from 'tap'
import { Child } from '#chaos/process/child.js'

t.test("a node's semi-spaces grow to 8 MiB under load, and no further", async (t) => {
  const result = await new Child([process.execPath, 'test/support/young-garbage.js']).result()
  t.same(result, { status: 0, stdout: '8\n', stderr: '' })
})
