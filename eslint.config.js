import js from '@eslint/js'
import globals from 'globals'
import ts from 'typescript-eslint'

/** What both front ends may import. They get the replica from the client service. */
const BELOW_FRONTENDS = ['api', 'machine', 'replica/interfaces.js', 'service']

/** The folders or files that each folder of src/ may import, beside base. Nothing imports cli. */
const MAY_IMPORT = {
  base: [],
  raft: [],
  petri: [],
  api: [],
  spec: ['petri', 'api'],
  machine: ['spec', 'petri', 'api'],
  replica: ['raft', 'api'],
  storage: ['replica/interfaces.js', 'raft/types.js'],
  transport: ['replica/interfaces.js', 'raft/types.js'],
  service: ['raft/quorum.js', 'raft/types.js', 'spec/check/live', 'machine', 'replica', 'api'],
  'frontends/websocket': BELOW_FRONTENDS,
  'frontends/http': [...BELOW_FRONTENDS, 'raft/quorum.js', 'storage/backup.js', 'transport/peer-network.js'],
  node: ['api', 'spec', 'machine', 'replica', 'storage', 'transport', 'service', 'frontends'],
  client: ['api'],
  browser: ['client', 'api'],
  dashboard: ['browser', 'api'],
  setup: ['client', 'machine', 'raft/types.js', 'replica', 'service', 'node', 'storage', 'transport/keys.js', 'api'],
  watchdog: ['client', 'node', 'setup', 'storage', 'api'],
  testing: ['client', 'frontends/websocket', 'machine', 'replica', 'service', 'setup/initial-state.js', 'spec', 'api'],
  cli: ['client', 'petri', 'node', 'setup', 'spec', 'storage', 'watchdog', 'api'],
}

/**
 * The neighbours that a subfolder may not import, in addition to the rule of its folder. In the machine, a feature builds
 * only on those before it: core, sessions, messaging, workflows. A later entry replaces an earlier one for its files.
 */
const MAY_NOT_IMPORT = {
  'frontends/websocket': ['http'],
  'frontends/http': ['websocket'],
  'machine/core': ['sessions', 'messaging', 'workflows'],
  // The machine keeps the waits and grants of HTTP callers, which are requests in sessions.
  'machine/core/http': ['messaging', 'workflows'],
  'machine/sessions': ['messaging', 'workflows'],
  'machine/messaging': ['workflows'],
}

/** These folders give the same output for the same input: no timers, wall clock, randomness or I/O. */
const PURE = ['raft', 'petri', 'machine']
const IMPURE_GLOBALS = ['Date', 'Intl', 'Promise', 'console', 'crypto', 'fetch', 'performance', 'process']
const TIMERS = ['setTimeout', 'setInterval', 'setImmediate', 'queueMicrotask']

const topOf = (folder) => folder.split('/')[0]
const TOP_FOLDERS = [...new Set(Object.keys(MAY_IMPORT).map(topOf)), 'chaos']

function layer(folder) {
  const allowed = ['base', ...(MAY_IMPORT[folder] ?? MAY_IMPORT[topOf(folder)])]
  const neighbours = MAY_NOT_IMPORT[folder]
  const patterns = [
    {
      regex: `^(\\.\\./)+(?!${allowed.join('|')})(src|${TOP_FOLDERS.join('|')})/`,
      message: `src/${folder} may import only ${allowed.join(', ')}.`,
    },
  ]
  if (neighbours) {
    const message = `src/${folder} may not import ${neighbours.join(', ')}.`
    patterns.push({ regex: `^(\\.\\./)+(${neighbours.join('|')})/`, message })
  }
  if (!PURE.includes(topOf(folder))) {
    return { files: [`src/${folder}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } }
  }
  const message = `src/${folder} is pure.`
  const packages = ['node:crypto', ...(folder === 'petri' ? ['@rgrove/parse-xml'] : [])]
  patterns.push({ regex: `^(?!\\.|(${packages.join('|')})$)|base/(clock|files|pause|processes|text-file)`, message })
  const paths = [{ name: 'node:crypto', allowImportNames: ['hash'], message }]
  return {
    files: [`src/${folder}/**`],
    rules: {
      'no-restricted-imports': ['error', { patterns, paths }],
      'no-restricted-globals': ['error', ...IMPURE_GLOBALS, ...TIMERS],
      'no-restricted-properties': ['error', { object: 'Math', property: 'random' }, { property: 'localeCompare' }],
      'no-restricted-syntax': ['error', ':function[async=true]', 'ImportExpression'],
    },
  }
}

export default ts.config(
  // The TypeScript programs in test/packages compile only where the packages are installed.
  { ignores: ['**/dist', 'test/packages/**/*.ts', '.petrel', '.chaos'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: ['error', 'always', { null: 'ignore' }] } },
  {
    files: ['**/*.ts', '**/*.tsx'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['examples/teleteaching/page/**', 'test/browser/**'],
    languageOptions: { globals: { ...globals.browser, ...globals.audioWorklet } },
  },
  ...Object.keys({ ...MAY_IMPORT, ...MAY_NOT_IMPORT }).map(layer),
)
