// Compiled and never run. Each line under an expect-error comment must fail to compile, and every other must pass.
import { type ActionOf, type ChannelOf, type Client, coordinate, defineProtocol, type Protocol } from 'petrel'

const lecture = defineProtocol({
  protocol: 'lecture',
  roles: { instructor: { max: 1 }, student: {} },
  places: { floor: 1, ready: { red: 2, blue: 0 } },
  actions: {
    present: { role: 'instructor', hold: 'floor', preempts: ['ask'], maxHold: '5s' },
    ask: { role: ['student'], hold: { floor: 1 }, take: ['ready.red'], turns: 'round-robin' },
    nod: {},
  },
  together: [['present', 'nod']],
  channels: { slides: { send: 'instructor', during: 'present' } },
})

export const channel: ChannelOf<typeof lecture> = 'slides'
// @ts-expect-error: no such channel
export const misspeltChannel: ChannelOf<typeof lecture> = 'slide'
// @ts-expect-error: no such action
export const misspeltAction: ActionOf<typeof lecture> = 'aks'

// @ts-expect-error: no such place
defineProtocol({ protocol: 'p', places: { floor: 1 }, actions: { a: { hold: 'flor' } } })
// @ts-expect-error: no such place, in a map of weights
defineProtocol({ protocol: 'p', places: { floor: 1 }, actions: { a: { take: { flor: 2 } } } })
// @ts-expect-error: no such token type
defineProtocol({ protocol: 'p', places: { ready: { red: 1 } }, actions: { a: { take: ['ready.green'] } } })
// @ts-expect-error: no such role
defineProtocol({ protocol: 'p', roles: { student: {} }, actions: { a: { role: 'studnet' } } })
// @ts-expect-error: no such key
defineProtocol({ protocol: 'p', places: { floor: 1 }, actions: { a: { hold: 'floor', priorty: 1 } } })
// @ts-expect-error: no such key at the top
defineProtocol({ protocol: 'p', action: {} })
// @ts-expect-error: no such action in the group
defineProtocol({ protocol: 'p', actions: { a: {} }, together: [['a', 'b']] })

export async function typed(client: Client): Promise<void> {
  const session = await client.createSession('cs101', lecture)
  const me = await client.enroll(session, { name: 'student-1', role: 'student' })
  await me.action('ask').fire()
  // @ts-expect-error: no such action
  me.action('aks')
  // @ts-expect-error: no such action
  client.action(session, 'aks')
  // @ts-expect-error: no such role
  await client.enroll(session, { name: 'x', role: 'studnet' })
  me.on('enabled', (action) => action satisfies 'present' | 'ask' | 'nod')
  me.on('finished', (_action, { outcome, fence }) => [outcome satisfies string, fence satisfies number])
  // @ts-expect-error: no such event
  me.on('enabeld', () => undefined)

  const byName = await client.enroll<typeof lecture>('cs101', { name: 'student-2', role: 'student' })
  // @ts-expect-error: no such action
  byName.action('aks')

  const student = coordinate({ ask: (topic: string) => topic.length, rest: () => 'now' }, me)
  void (student.ask('nets') satisfies Promise<number>)
  void (student.rest() satisfies string)
  // @ts-expect-error: its arguments keep their types
  void student.ask(1)
}

export async function untyped(client: Client, text: string, loose: Protocol): Promise<void> {
  for (const session of ['by-name', await client.createSession('a', text), await client.createSession('b', loose)]) {
    const me = await client.enroll(session, { name: text, role: text })
    await client.all([me.action(text), client.action(session, text), client.rwLock(text).read]).run(() => 1)
  }
  await client.createSession('inline', { protocol: 'p', places: { a: 1 }, actions: { use: { onAbort: 'park' } } })
}
