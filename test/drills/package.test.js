// Installs the packages as users do, outside the checkout, and loads them with each loader and bundler. The tools and the
// programs are in test/packages. This drill needs npm's registry.
import { existsSync, lstatSync, readdirSync, readFileSync } from 'node:fs'
import { cp, mkdir, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import t from 'tap'
import { freePorts } from '#chaos/process/cluster.js'
import { needing, outputOf, succeed } from '../support/programs.js'
import { spawnFor, untilReady } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const NODE = process.execPath
const QUIETLY = ['--prefer-offline', '--no-audit', '--no-fund']
const BUNDLES = ['esbuild.mjs', 'esbuild.cjs', 'webpack.mjs', 'webpack.cjs']
const STALE = [
  'dist/src/stale.js',
  'dist/dashboard/stale.js',
  'dist/bundles/library/stale.js',
  'clients/js/dist/stale.js',
]
const README = readFileSync('README.md', 'utf8')
const firstExampleOf = (text) => /```js\n([^]*?)```\n/.exec(text)[1]

const root = await temporaryFolder(t)
/** A project with `petrel-client` alone, and one with both packages and the tools. */
const [slim, full] = ['slim', 'full'].map((name) => join(root, name))
const env = { ...process.env }

/** Resolves to what the command printed. Any output on stderr, such as a warning, is a failure. */
async function run(t, cwd, ...command) {
  const child = spawnFor(t, command, { cwd, env })
  const stdout = await outputOf(child)
  if (child.stderr !== '') throw new Error(`${command.join(' ')} complained: ${child.stderr}`)
  return stdout
}

async function newProject(folder) {
  await cp('test/packages/programs', join(folder, 'programs'), { recursive: true })
  await writeFile(join(folder, 'package.json'), '{ "private": true }')
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true }).filter((name) => lstatSync(join(folder, name)).isFile())

async function pack(...args) {
  const printed = await succeed(['npm', 'pack', '--pack-destination', root, ...args])
  return join(root, printed.trim().split('\n').at(-1))
}

async function runExample(t, project, source) {
  await writeFile(join(project, 'example.mjs'), source)
  t.match(await run(t, project, NODE, 'example.mjs'), /^working under fence \d+\n$/)
}

// Packing the client builds both packages, which must remove these files.
for (const file of STALE) await writeFile(file, '')
const clientTarball = await pack('./clients/js')
const petrelTarball = await pack('--ignore-scripts')

await newProject(slim)
await cp('test/packages', full, { recursive: true })
await succeed(['npm', 'ci', '--ignore-scripts', ...QUIETLY], { cwd: full })
await succeed(['npm', 'install', ...QUIETLY, petrelTarball, clientTarball], { cwd: full })
const petrel = join(full, 'node_modules/.bin/petrel')
const up = spawnFor(t, [petrel, 'up', '--port', `${await freePorts(3)}`], { cwd: full })
env.PETREL_ENDPOINTS = (await untilReady(up)).join()

t.test('petrel-client installs alone, in at most 5 MB, with no native code and no warning', async (t) => {
  await run(t, slim, 'npm', 'install', '--engine-strict', '--loglevel=warn', ...QUIETLY, clientTarball)
  const modules = join(slim, 'node_modules')
  const files = filesIn(modules).filter((name) => name !== '.package-lock.json')
  t.same(
    files.filter((name) => !/^petrel-client\/.*\.([cm]?[jt]s|json|md|txt)$/.test(name)),
    [],
  )
  const bytesOnDisk = files.reduce((sum, name) => sum + 512 * lstatSync(join(modules, name)).blocks, 0)
  t.ok(bytesOnDisk > 0 && bytesOnDisk <= 5e6, `${bytesOnDisk} bytes`)
})

for (const name of ['petrel', 'petrel-client']) {
  t.test(`${name} ships every file that its pages link to, and no stale one`, async (t) => {
    const installed = join(full, 'node_modules', name)
    const files = filesIn(installed).filter((file) => !file.startsWith('node_modules/'))
    const pages = files.filter((file) => file.endsWith('.md'))
    t.ok(pages.includes('README.md'))
    const dead = pages.flatMap((page) =>
      [...readFileSync(join(installed, page), 'utf8').matchAll(/\]\((?!https?:)([^)#]+)/g)]
        .filter(([, path]) => !existsSync(join(installed, dirname(page), path)))
        .map(([, path]) => `${page}: ${path}`),
    )
    t.same(dead, [])
    t.same(
      files.filter((file) => /stale\.js$|node_modules/.test(file)),
      [],
    )
  })
}

t.test("both packages run the README's first example, as an ES module and as CommonJS", async (t) => {
  for (const [name, project] of Object.entries({ petrel: full, 'petrel-client': slim })) {
    const example = firstExampleOf(README).replace("'petrel'", `'${name}'`)
    await runExample(t, project, example)
    const body = example.replace(/^import (.*) from (.*)/, 'const $1 = require($2)')
    await writeFile(join(project, 'example.cjs'), `void (async () => {${body}})()`)
    t.match(await run(t, project, NODE, 'example.cjs'), /^working under fence \d+\n$/)
  }
  await runExample(t, slim, firstExampleOf(readFileSync('clients/js/README.md', 'utf8')))
})

t.test("the installed command runs the README's protocol, and serves the dashboard", async (t) => {
  await writeFile(join(full, 'deploys.yaml'), /```yaml\n([^`]*)```/.exec(README)[1])
  await run(t, full, petrel, 'session', 'create', 'prod', 'deploys.yaml')
  t.equal(await run(t, full, petrel, 'exec', '--action', 'prod:deploy', '--', 'echo', 'deployed'), 'deployed\n')
  const dashboard = await fetch(`http://${env.PETREL_ENDPOINTS.split(',')[0]}/assets/dashboard.js`)
  t.equal(dashboard.status, 200)
  const { version } = JSON.parse(readFileSync('clients/js/package.json', 'utf8'))
  t.equal(await run(t, full, petrel, '--version'), `${version}\n`, 'the two packages have one version')
})

t.test('a program that has both packages sees one library', async (t) => {
  t.equal(await run(t, full, NODE, 'programs/copies.mjs'), 'one library\n')
})

t.test('the optional peers are used if they are installed, and a journal without LevelDB is refused', async (t) => {
  const withPeers = 'spans: petrel wait,petrel hold\njournal: open\n'
  t.equal(await run(t, full, NODE, 'programs/peers.mjs', 'with'), withPeers)
  t.match(await run(t, slim, NODE, 'programs/peers.mjs', 'without'), /^spans: \nINVALID: journal: .*npm install level/)
  await run(t, full, NODE, 'bundle.mjs', join(slim, 'programs/peers.mjs'), join(full, 'out'))
  for (const bundle of BUNDLES) t.equal(await run(t, full, NODE, `out/${bundle}`, bundle), withPeers, bundle)
})

t.test('a minified bundle keeps its grant while its event loop is blocked', async (t) => {
  // No package is installed in or above these folders.
  const folders = ['mjs', 'cjs'].map((extension) => join(root, extension))
  await run(t, full, NODE, 'bundle.mjs', join(slim, 'programs/stall.mjs'), folders[0])
  await run(t, full, NODE, 'bundle.mjs', join(slim, 'programs/stall.cjs'), folders[1])
  for (const folder of folders) {
    const keeps = async (bundle) => t.equal(await run(t, folder, NODE, bundle, bundle), 'kept\n', join(folder, bundle))
    await Promise.all(BUNDLES.map(keeps))
  }
  const stall = (...args) => run(t, folders[0], NODE, BUNDLES[0], ...args)
  const [withoutThread, withLongTtl] = await Promise.all([stall('control', '0'), stall('long', '60s', '10')])
  t.equal(withoutThread, 'lost\n', 'without the thread, the grant is lost')
  t.equal(withLongTtl, 'kept\n', 'with a long TTL, the thread loads its network code during the stall')
})

t.test('a bundle for a page gets the browser build', async (t) => {
  await writeFile(join(slim, 'page.mjs'), "import { connect } from 'petrel-client'\nconnect()")
  await run(t, full, NODE, 'bundle.mjs', join(slim, 'page.mjs'), join(root, 'page'), 'browser')
  for (const bundle of ['esbuild.mjs', 'webpack.mjs'])
    t.match(readFileSync(join(root, 'page', bundle), 'utf8'), 'location.hostname', bundle)
})

for (const [runner, ...args] of [['jest'], ['vitest', 'run']]) {
  t.test(`${runner} loads both packages with its defaults, and its fake timers hang nothing`, async (t) => {
    const command = [NODE, `node_modules/.bin/${runner}`, ...args, `${runner}/`]
    const { status, stdout, stderr } = await spawnFor(t, command, {
      cwd: full,
      env: { ...env, NO_COLOR: '1' },
    }).result()
    t.equal(status, 0, status === 0 ? 'it passes' : stdout + stderr)
    t.match(stdout + stderr, /Tests:? +\d+ passed/)
    t.notMatch(stdout + stderr, /PetrelWarning|did not exit/)
  })
}

t.test('the types compile under each module resolution, with no other package', async (t) => {
  const tsc = [NODE, resolve('node_modules/typescript/bin/tsc'), '--noEmit', '--strict', '--target', 'es2022']
  const MODULES = { node10: 'commonjs', node16: 'node16', nodenext: 'nodenext', bundler: 'esnext' }
  for (const [project, program] of [
    [slim, 'programs/typed'],
    [full, 'programs/typed-both'],
  ]) {
    const files = ['mts', 'cts'].map((extension) => `${program}.${extension}`)
    for (const file of files) await cp(join(project, `${program}.ts`), join(project, file))
    for (const [resolution, module] of Object.entries(MODULES)) {
      const flags = [
        '--module',
        module,
        '--moduleResolution',
        resolution,
        '--typeRoots',
        'none',
        '--skipDefaultLibCheck',
      ]
      await t.resolves(run(t, project, ...tsc, ...flags, ...files), `${program}, ${resolution}`)
    }
  }
})

t.test('petrel installs from a git URL', needing('git'), async (t) => {
  const [repository, project] = ['repository', 'from-git'].map((name) => join(root, name))
  await mkdir(repository)
  const listed = await succeed(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'])
  for (const file of listed.split('\0').filter((file) => existsSync(file) && lstatSync(file).isFile()))
    await cp(file, join(repository, file))
  const git = (...args) => succeed(['git', '-c', 'user.name=drill', '-c', 'user.email=', ...args], { cwd: repository })
  await git('init')
  await git('add', '.')
  await git('commit', '--no-gpg-sign', '-m', 'The working tree')
  await newProject(project)
  await succeed(['npm', 'install', ...QUIETLY, `git+file://${repository}`], { cwd: project })
  await runExample(t, project, firstExampleOf(README))
  t.equal(await run(t, project, 'node_modules/.bin/petrel', 'exec', '--lock', 'a', '--', 'echo', 'ran'), 'ran\n')
})

t.test('the example programs run from the installed package', async (t) => {
  // Each example starts a cluster of its own.
  await up.stop()
  const examples = 'node_modules/petrel/examples'
  t.same(filesIn(join(full, examples)).sort(), filesIn('examples').sort())
  for (const example of ['demo.js', 'deploys/main.js'])
    t.match(await outputOf(spawnFor(t, [NODE, `${examples}/${example}`], { cwd: full })), /The nodes are stopped/)
})
