/* global afterEach, jest, test */
const kitScenario = require('../programs/kit-scenario.cjs')
const scenario = require('../programs/scenario.cjs')

const skipAnHour = () => jest.advanceTimersByTime(3_600_000)

jest.setTimeout(60_000)
afterEach(() => jest.useRealTimers().resetModules())

test.each(['petrel', 'petrel-client'])('%s works when the timers are faked after it is loaded', (name) => {
  const library = require(name)
  jest.useFakeTimers()
  return scenario(library, `jest-after-${name}`, skipAnHour)
})

test('the client works when the timers are faked before it is loaded', () => {
  jest.useFakeTimers()
  return scenario(require('petrel-client'), 'jest-before', skipAnHour)
})

test.each(['useRealTimers', 'useFakeTimers'])('the test kit works after %s', (method) => {
  jest[method]()
  return kitScenario(require('petrel/testing'), require('petrel-client'))
})
