import { ESLint } from 'eslint'
import t from 'tap'
import ts from 'typescript-eslint'

t.test('the linter keeps the layers apart and the core pure', async (t) => {
  const eslint = new ESLint({ overrideConfig: ts.configs.disableTypeChecked })
  const complaints = async (filePath, code) => (await eslint.lintText(code, { filePath }))[0].messages.length
  t.equal(await complaints('src/replica/a.ts', "import '../raft/raft.js'"), 0)
  t.equal(await complaints('src/client/a.ts', "import '../node/node.js'"), 1)
  t.equal(await complaints('src/machine/sessions/a.ts', "import '../../raft/raft.js'"), 1)
  for (const [file, imported, count] of [
    ['replica/a.ts', '../machine/machine.js', 1],
    ['replica/a.ts', '../service/commands.js', 1],
    ['service/a.ts', '../frontends/websocket/gateway.js', 1],
    ['service/a.ts', '../transport/peer-network.js', 1],
    ['frontends/http/a.ts', '../../service/client-service.js', 0],
    ['frontends/http/a.ts', '../../node/config.js', 1],
    ['frontends/http/routes/a.ts', '../../websocket/gateway.js', 1],
    ['frontends/websocket/a.ts', '../http/server.js', 1],
    ['frontends/websocket/a.ts', '../../replica/replica.js', 1],
    ['machine/core/a.ts', '../sessions/requests.js', 1],
    ['machine/core/http/a.ts', '../../sessions/requests.js', 0],
    ['machine/core/http/a.ts', '../../workflows/jobs.js', 1],
    ['machine/sessions/scheduler/a.ts', '../../messaging/queues.js', 1],
    ['machine/messaging/a.ts', '../workflows/jobs.js', 1],
    ['machine/workflows/a.ts', '../sessions/requests.js', 0],
  ]) {
    t.equal(await complaints(`src/${file}`, `import '${imported}'`), count, `${file} imports ${imported}`)
  }
  for (const code of ['Date.now()', 'Math.random()', 'setTimeout(Number)', "import 'node:fs'"]) {
    for (const folder of ['raft', 'machine', 'machine/core'])
      t.equal(await complaints(`src/${folder}/a.ts`, code), 1, code)
  }
})
