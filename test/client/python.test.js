// The Python client's own tests start real nodes, and .ci/python runs them.
import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import t from 'tap'
import { SECRET_PREFIX } from '#src/api/admin.js'
import { LIMITS } from '#src/api/limits.js'

const python = (code) =>
  spawnSync('python3', ['-B', '-S', '-c', code], {
    env: { ...process.env, PYTHONPATH: 'clients/python/src' },
    encoding: 'utf8',
  })
const skip = python('import sys; sys.exit(sys.version_info < (3, 10))').status !== 0 && 'needs Python 3.10 or later'

t.test('the Python package has the version of this one', async (t) => {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'))
  t.match(readFileSync('clients/python/pyproject.toml', 'utf8'), `\nversion = "${version}"\n`)
})

t.test('the Python client needs only the standard library, and has the limits of the cluster', { skip }, async (t) => {
  const { stdout, stderr } = python(`
from petrel import _errors, _grant, _instance, _settings, _values, _worker
print(_settings._TOKEN_PREFIX, _values.VALUE_BYTES, _errors._CAUSE_BYTES, _grant._MAX_COST, _instance._MAX_EMITTED, _worker._MAX_CONCURRENCY)`)
  const { valueBytes, causeLength, initialTokens, emitted, concurrency } = LIMITS
  t.equal(stderr, '')
  t.equal(stdout.trim(), [SECRET_PREFIX, valueBytes, causeLength, initialTokens, emitted, concurrency].join(' '))
})
