import { runInNewContext } from 'node:vm'
import t from 'tap'
import { causeOf } from '#src/api/bodies.js'
import { messageOf } from '#src/base/assert.js'

const refused = (address) => new Error(`connect ECONNREFUSED ${address}`)
const bothRefused = new AggregateError([refused('::1:80'), refused('127.0.0.1:80')])
const BOTH = 'connect ECONNREFUSED ::1:80; connect ECONNREFUSED 127.0.0.1:80'

t.test('whatever a handler throws gives a cause that says something', async (t) => {
  class OutOfStock extends Error {}
  const cyclicError = new Error('again')
  cyclicError.cause = cyclicError
  const cyclicObject = { message: 'declined' }
  cyclicObject.self = cyclicObject
  const { proxy, revoke } = Proxy.revocable({}, {})
  revoke()
  for (const [thrown, cause] of [
    [bothRefused, BOTH],
    [new TypeError('fetch failed', { cause: bothRefused }), `fetch failed: ${BOTH}`],
    [new AggregateError([1, 2, 3, 4, 5, 6, 7], 'all failed'), 'all failed: 1; 2; 3; 4; 5; and 2 more'],
    [new AggregateError([]), 'AggregateError with no message'],
    [new OutOfStock(), 'OutOfStock with no message'],
    [Object.assign(new Error(), { code: 'EPIPE' }), 'Error EPIPE'],
    [new Error('', { cause: new Error('disk full') }), 'disk full'],
    [new Error('a', { cause: new Error('b', { cause: 'c' }) }), 'a: b: c'],
    [new Error('cannot save: disk full', { cause: new Error('disk full') }), 'cannot save: disk full'],
    [runInNewContext('new Error("from another realm")'), 'from another realm'],
    [cyclicError, 'again'],
    [cyclicObject, 'declined'],
    [{ code: 7 }, '{"code":7}'],
    [new Response('', { status: 503 }), 'an object of class Response with status 503 was thrown'],
    ['', 'an empty string was thrown'],
    [undefined, 'undefined'],
    [10n, '10'],
    [proxy, 'a value was thrown whose properties cannot be read'],
  ]) {
    t.equal(causeOf(thrown), cause)
  }
})

t.test('a message for the log or the command line shows a cause only if it has nothing else', async (t) => {
  t.equal(messageOf(bothRefused), BOTH)
  t.equal(messageOf(new Error('', { cause: bothRefused })), BOTH)
  t.equal(messageOf(new Error('no such file', { cause: new Error('ENOENT') })), 'no such file')
  t.equal(messageOf({ code: 7 }), '{"code":7}')
})
