import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { compileDefinition } from '#src/spec/definition.js'
import { definitionOf } from '../support/machine-driver.js'
import { forSeeds } from '../support/random-protocol.js'
import { reachableMarkings } from '../support/reachable.js'
import { Workload } from '../support/workload.js'

/** In the order of the net's places. A parked grant still counts as running. */
function markingOf({ marking, holders, participants }, { places }) {
  const counters = [
    ...holders.map(({ action }) => `running.${action}`),
    ...participants.map(({ role }) => `count.${role}`),
  ]
  return places.map((place) => marking[place] ?? counters.filter((counter) => counter === place).length)
}

t.test('on random nets the machine reaches only markings that the checker found', async (t) => {
  const seen = new Set()
  forSeeds(25, (seed) => {
    const machine = new Machine()
    const checked = []
    const apply = (now, commands) => {
      const notices = machine.apply(now, commands)
      for (const { session, net, reachable } of checked) {
        const view = machine.views.describe(session)
        const marking = markingOf(view, net)
        assert(!view.started || reachable.includes(marking), `the checker did not find ${marking} for ${net.places}`)
        seen.add(`${seed} ${session} ${marking}`)
      }
      return notices
    }
    const workload = new Workload(seed, { machine, apply }, { revoking: true })
    for (const [session, protocol] of workload.protocols) {
      const compiled = compileDefinition(definitionOf(protocol))
      const reachable = reachableMarkings(compiled, 20_000)
      if (reachable.complete) checked.push({ session, net: compiled.net, reachable })
    }
    for (let step = 0; step < 200; step++) workload.step()
  })
  t.ok(seen.size > 100, `${seen.size} markings were compared`)
})
