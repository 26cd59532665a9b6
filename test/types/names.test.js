import { fileURLToPath } from 'node:url'
import t from 'tap'
import { Child } from '#chaos/process/child.js'

t.test('a misspelt role, action, place, channel or key does not compile, and a right one does', async (t) => {
  const [compiler, project] = ['typescript/bin/tsc', './tsconfig.json'].map((name) =>
    fileURLToPath(import.meta.resolve(name)),
  )
  t.same(await new Child([process.execPath, compiler, '-p', project]).result(), { status: 0, stdout: '', stderr: '' })
})
