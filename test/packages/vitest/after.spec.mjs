import * as library from 'petrel-client'
import { test, vi } from 'vitest'
import scenario from '../programs/scenario.cjs'

test('the client works when the timers are faked after it is loaded', { timeout: 60_000 }, () => {
  vi.useFakeTimers()
  return scenario(library, 'vitest-after', () => vi.advanceTimersByTime(3_600_000))
})
