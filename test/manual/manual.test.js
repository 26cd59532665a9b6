import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import t from 'tap'
import ts from 'typescript'
import { loadCommand, program } from '#src/cli/program.js'
import { prepareDefinition } from '#src/spec/definition.js'
import { prepareGroup } from '#src/spec/group.js'
import { prepareWorkflow } from '#src/spec/workflow/read.js'

const PAGES = ['README.md', ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))]
const textOf = (page) => readFileSync(page, 'utf8')

const blocksOf = (language) =>
  PAGES.flatMap((page) =>
    [...textOf(page).matchAll(new RegExp(`^\`\`\`(?:${language})\n(.*?)^\`\`\`$`, 'gms'))].map(([, code]) => ({
      page,
      code,
    })),
  )

/** What the excerpts take for granted. */
const SURROUNDINGS = `
declare const client: import('petrel').Client, me: import('petrel').Participant
declare const protocol: string, group: string, bytes: Uint8Array, shuttingDown: boolean
declare function work(grant: import('petrel').Grant): Promise<void>
declare function scheduleSomething(fence: number): Promise<void>
declare function callModel(): Promise<{ tokens: number }>
declare function show(body: unknown): void
declare function run(body: unknown): Promise<void>
`

t.test('every program compiles, but for the lines that say they do not', async (t) => {
  const sources = new Map(
    blocksOf('js|ts').map(({ page, code }, at) => [
      resolve(`${page}.${at}.mts`),
      code.replace(/^.*\/\/ does not compile$/gm, '// @ts-expect-error\n$&'),
    ]),
  )
  t.ok(sources.size >= 10)
  sources.set(resolve('surroundings.d.ts'), SURROUNDINGS)
  const settings = { strict: true, skipLibCheck: true, module: 'nodenext', target: 'es2022', types: ['node'] }
  const { options } = ts.convertCompilerOptionsFromJson(settings, '.')
  const host = ts.createCompilerHost(options)
  const { readFile } = host
  host.readFile = (file) => sources.get(file) ?? readFile(file)
  // Users' own values have no type, and JavaScript cannot give them one.
  const isOfOwnValue = ({ messageText }) => /is of type 'unknown'|on type '\{\}'/.test(messageText)
  const errors = ts.getPreEmitDiagnostics(ts.createProgram([...sources.keys()], options, host))
  t.equal(
    ts.formatDiagnostics(
      errors.filter((error) => !isOfOwnValue(error)),
      host,
    ),
    '',
  )
})

t.test('every whole protocol, workflow and group is accepted', async (t) => {
  const readers = { protocol: prepareDefinition, group: prepareGroup, workflow: ({ text }) => prepareWorkflow(text) }
  const kinds = new Set()
  for (const { page, code: text } of blocksOf('yaml')) {
    const [, kind] = /^(protocol|group|workflow):/m.exec(text) ?? []
    if (kind && kinds.add(kind)) t.doesNotThrow(() => readers[kind]({ text }), `a ${kind} in ${page}`)
  }
  t.equal(kinds.size, 3)
})

t.test('every command exists, and has the flags that it is given', async (t) => {
  const lines = blocksOf('sh').flatMap(
    ({ code }) => code.replaceAll('\\\n', '').match(/(?<=(^|npx |nohup |&& |until )petrel )[^#&|\n]*/gm) ?? [],
  )
  t.ok(lines.length >= 30)
  await Promise.all(program.commands.map(loadCommand))
  for (const line of lines) {
    const words = line.split(' -- ')[0].split(/\s+/)
    let command = program
    while (command?.commands.length > 0) {
      const verb = words.shift()
      command = command.commands.find((one) => one.name() === verb)
    }
    const unknown = words.filter((word) => word.startsWith('--') && !command?.options.some(({ long }) => long === word))
    t.same([Boolean(command), unknown], [true, []], line)
  }
})

t.test('every link leads to a file, and to a heading in it', async (t) => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/^#+ |[^\w -]/g, '')
      .replaceAll(' ', '-')
  const broken = [...PAGES, 'CONTRIBUTING.md'].flatMap((page) =>
    [...textOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
      const target = path === '' ? page : join(dirname(page), path)
      const leads =
        existsSync(target) &&
        (anchor === '' ||
          textOf(target)
            .match(/^#+ .*/gm)
            .map(anchorOf)
            .includes(anchor))
      return leads ? [] : `${page}: ${link}`
    }),
  )
  t.same(broken, [])
  t.same(
    PAGES.slice(1).filter((page) => !textOf('README.md').includes(`(${page})`)),
    [],
    'the README lists every page',
  )
})
