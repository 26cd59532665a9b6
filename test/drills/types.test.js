import { fileURLToPath } from 'node:url'
import t from 'tap'
import { Child } from '#chaos/process/child.js'

t.test('a misspelt name, or an operation that lacks any of its parts, does not compile', async (t) => {
  const [compiler, project] = ['typescript/bin/tsc', '../types/tsconfig.json'].map((name) =>
    fileURLToPath(import.meta.resolve(name)),
  )
  t.same(await new Child([process.execPath, compiler, '-p', project]).result(), { status: 0, stdout: '', stderr: '' })
})
