import { test, vi } from 'vitest'
import kitScenario from '../programs/kit-scenario.cjs'

test.each(['useFakeTimers', 'useRealTimers'])('the test kit works after %s', { timeout: 60_000 }, async (method) => {
  vi[method]()
  await kitScenario(await import('petrel/testing'), await import('petrel-client'))
})
