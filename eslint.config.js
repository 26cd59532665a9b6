import js from '@eslint/js'
import globals from 'globals'
import ts from 'typescript-eslint'

/** What each folder of src/ may import, beside base. Nothing imports cli. */
const MAY_IMPORT = {
  base: [],
  raft: [],
  petri: [],
  wire: [],
  spec: ['petri', 'wire'],
  machine: ['spec', 'petri', 'wire'],
  replica: ['raft', 'machine', 'wire'],
  storage: ['replica/ports.js', 'raft/types.js'],
  transport: ['replica/ports.js', 'raft/types.js'],
  server: ['raft', 'petri', 'wire', 'spec', 'machine', 'replica', 'storage', 'transport'],
  client: ['wire'],
  browser: ['client', 'wire'],
  dashboard: ['browser', 'wire'],
  setup: ['client', 'machine', 'raft', 'replica', 'server', 'storage', 'transport', 'wire'],
  watchdog: ['client', 'server', 'setup', 'storage', 'wire'],
  cli: ['client', 'petri', 'server', 'setup', 'spec', 'storage', 'watchdog', 'wire'],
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
