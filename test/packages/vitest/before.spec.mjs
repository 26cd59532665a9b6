import { test, vi } from 'vitest'
import scenario from '../programs/scenario.cjs'

test.each(['petrel', 'petrel-client'])(
  '%s works when the timers are faked before it is loaded',
  { timeout: 60_000 },
  async (name) => {
    vi.useFakeTimers()
    await scenario(await import(name), `vitest-before-${name}`, () => vi.advanceTimersByTime(3_600_000))
  },
)
