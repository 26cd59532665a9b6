import js from '@eslint/js'
import globals from 'globals'
import ts from 'typescript-eslint'

/** What each folder of src/ may import, beside base. Nothing imports cli. */
const MAY_IMPORT = {
  base: [],
  raft: [],
  petri: [],
  api: [],
  spec: ['petri', 'api'],
  machine: ['spec', 'petri', 'api'],
  replica: ['raft', 'machine', 'api'],
  storage: ['replica/interfaces.js', 'raft/types.js'],
  transport: ['replica/interfaces.js', 'raft/types.js'],
  service: ['raft', 'machine', 'replica', 'api'],
  frontends: ['raft', 'petri', 'api', 'spec', 'machine', 'replica', 'storage', 'transport', 'service', 'node'],
  node: ['raft', 'petri', 'api', 'spec', 'machine', 'replica', 'storage', 'transport', 'service', 'frontends'],
  client: ['api'],
  browser: ['client', 'api'],
  dashboard: ['browser', 'api'],
  setup: ['client', 'machine', 'raft', 'replica', 'service', 'node', 'storage', 'transport', 'api'],
  watchdog: ['client', 'node', 'setup', 'storage', 'api'],
  cli: ['client', 'petri', 'node', 'setup', 'spec', 'storage', 'watchdog', 'api'],
}

/** These give the same output for the same input: no timers, wall clock, randomness or I/O. */
const PURE = ['raft', 'petri', 'machine']
const IMPURE_GLOBALS = ['Date', 'Intl', 'Promise', 'console', 'crypto', 'fetch', 'performance', 'process']
const TIMERS = ['setTimeout', 'setInterval', 'setImmediate', 'queueMicrotask']

function layer([folder, allowed]) {
  const patterns = [
    {
      regex: `^(\\.\\./)+(?!${['base', ...allowed].join('|')})(${Object.keys(MAY_IMPORT).join('|')}|chaos)/`,
      message: `src/${folder} may import only ${['base', ...allowed].join(', ')}.`,
    },
  ]
  if (!PURE.includes(folder)) {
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
  { ignores: ['dist', '.petrel', '.chaos'] },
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
  ...Object.entries(MAY_IMPORT).map(layer),
)
