import { randomProtocol } from './random-protocol.js'

/** Adds rates, cooldowns, harder guards, invariants and `final` to a random protocol. The place `p` has the param `size`. */
export function guardedProtocol(prng) {
  const protocol = randomProtocol(prng, { revoking: true })
  const { places, actions, roles } = protocol
  const counter = () =>
    prng.pick([
      `tokens.${prng.pick(Object.keys(places))}`,
      `running.${prng.pick(Object.keys(actions))}`,
      ...(roles && prng.chance(0.4) ? [`count.${prng.pick(['x', 'y'])}`] : []),
    ])
  const limit = () => prng.pick([0, 1, 2, 3, 4, 'params.size'])
  const condition = () =>
    prng.pick([
      `${counter()} <= ${limit()}`,
      `${counter()} + ${counter()} ${prng.pick(['<=', '<=', '>=', '!='])} ${limit()}`,
      `${counter()} == 0 || ${counter()} == 0`,
      `${counter()} * 2 - ${counter()} <= ${limit()}`,
      prng.pick([`${counter()} % 2 == 0 || ${counter()} > 0`, `6 / ${counter()} > 1`]),
    ])
  for (const action of Object.values(actions)) {
    if (prng.chance(0.15))
      Object.assign(action, { spend: { [prng.pick(Object.keys(places))]: prng.pick([1, 2]) }, per: '1s' })
    if (action.hold && !action.instant && prng.chance(0.1)) action.cooldown = '1s'
    if (prng.chance(0.2)) action.when = condition()
  }
  if (roles && prng.chance(0.4)) roles.y.enroll = condition()
  if (roles && prng.chance(0.3)) delete roles.x.max
  if (prng.chance(0.2)) protocol.final = condition()
  protocol.invariants = Array.from({ length: prng.pick([0, 1, 1, 2]) }, condition)
  return protocol
}
