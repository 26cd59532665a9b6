import { test, vi } from 'vitest'
import kitScenario from '../programs/kit-scenario.cjs'
import scenario from '../programs/scenario.cjs'

// Vitest fakes `queueMicrotask` only on request.
vi.useFakeTimers({ toFake: ['queueMicrotask', 'setTimeout', 'setImmediate', 'hrtime', 'performance', 'Date'] })
const library = await import('petrel-client')

test('the client works when queueMicrotask is faked too', { timeout: 60_000 }, () =>
  scenario(library, 'vitest-microtasks'),
)

test('so does the test kit', { timeout: 60_000 }, async () => kitScenario(await import('petrel/testing'), library))
