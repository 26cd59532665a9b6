import { mkdir, readFile, symlink, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import t from 'tap'
import { freePorts } from '#chaos/process/cluster.js'
import { spawnFor, untilReady } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const CLIENT_DEPENDENCIES = ['ws', 'zod']
const TYPED_PROGRAM = `
import { connect, PetrelError, type Grant } from 'petrel'
const client = await connect({ ttl: '5s' })
await client.createSession('s', { protocol: 'p', places: { a: 1 }, actions: { go: { hold: 'a' } } })
await using grant: Grant = await client.lock('a').acquire({ timeout: 100 })
const fence: number = await client.action('s', 'go').run(({ fence }) => fence)
// @ts-expect-error A barrier cannot be held.
client.barrier('a', { parties: 2 }).acquire()
export const used = [grant, fence, PetrelError]
`

// Dependencies are linked from the checkout, so that the test needs no registry and finds any that is undeclared.
t.test("the packed package runs a cluster, exec and the README's example, and its types compile", async (t) => {
  const project = await temporaryFolder(t)
  const installed = join(project, 'node_modules/petrel')
  const run = async (command, options) => {
    const { status, stdout, stderr } = await spawnFor(t, command, { cwd: project, ...options }).result()
    t.equal(status, 0, `${command.slice(0, 4).join(' ')}: ${status === 0 ? '' : stdout + stderr}`)
    return stdout
  }
  const link = async (name) => {
    await mkdir(dirname(join(project, 'node_modules', name)), { recursive: true })
    await symlink(resolve('node_modules', name), join(project, 'node_modules', name))
  }
  const packed = await run(['npm', 'pack', '--offline', '--ignore-scripts', '--pack-destination', project], {
    cwd: '.',
  })
  await mkdir(installed, { recursive: true })
  await run(['tar', '-xzf', packed.trim().split('\n').at(-1), '--strip-components=1', '-C', installed])
  const { bin, dependencies } = JSON.parse(await readFile(join(installed, 'package.json'), 'utf8'))

  for (const name of CLIENT_DEPENDENCIES) await link(name)
  await run([process.execPath, '--input-type=module', '--eval', "import 'petrel'"])
  await writeFile(join(project, 'typed.mts'), TYPED_PROGRAM)
  await run([
    resolve('node_modules/.bin/tsc'),
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    'typed.mts',
  ])

  for (const name of Object.keys(dependencies)) if (!CLIENT_DEPENDENCIES.includes(name)) await link(name)
  const petrel = join(installed, bin.petrel)
  const up = spawnFor(t, [petrel, 'up', '--port', `${await freePorts(3)}`], { cwd: project })
  const env = { ...process.env, PETREL_ENDPOINTS: (await untilReady(up)).join() }
  await run([petrel, 'exec', '--lock', 'a', '--', 'true'], { env })

  const readme = await readFile('README.md', 'utf8')
  await writeFile(join(project, 'deploys.yaml'), /```yaml\n([^`]*)```/.exec(readme)[1])
  await writeFile(join(project, 'example.mjs'), /```js\n([^]*?)```\n/.exec(readme)[1])
  await run([petrel, 'session', 'create', 'prod', 'deploys.yaml'], { env })
  t.match(await run([process.execPath, 'example.mjs'], { env }), /^working under fence 2\n$/)
  await run([petrel, 'exec', '--action', 'prod:deploy', '--', 'true'], { env })
  const dashboard = await fetch(`http://${env.PETREL_ENDPOINTS.split(',')[0]}/assets/dashboard.js`)
  t.equal(dashboard.status, 200)
})
