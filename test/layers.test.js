import { ESLint } from 'eslint'
import t from 'tap'
import ts from 'typescript-eslint'

t.test('the linter keeps the layers apart and the core pure', async (t) => {
  const eslint = new ESLint({ overrideConfig: ts.configs.disableTypeChecked })
  const complaints = async (filePath, code) => (await eslint.lintText(code, { filePath }))[0].messages.length
  t.equal(await complaints('src/replica/a.ts', "import '../raft/raft.js'"), 0)
  t.equal(await complaints('src/client/a.ts', "import '../node/node.js'"), 1)
  t.equal(await complaints('src/machine/sessions/a.ts', "import '../../raft/raft.js'"), 1)
  for (const code of ['Date.now()', 'Math.random()', 'setTimeout(Number)', "import 'node:fs'"]) {
    for (const folder of ['raft', 'machine']) t.equal(await complaints(`src/${folder}/a.ts`, code), 1, code)
  }
})
