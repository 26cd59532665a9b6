// Clients exchange messages on a totally ordered channel, and must receive them in order and without gaps.
import type { Participant, Protocol } from '../../../src/client/index.js'
import { atMoment, type Model } from '../../history/linearizability.js'
import { fenceOf, type Fields, inFenceOrder, type Operation } from '../../history/operation.js'
import type { StepContext, Workload } from './workload.js'

const PROTOCOL: Protocol = { protocol: 'talk', channels: { talk: { order: 'total', window: 8 } } }
const SENDS_PER_VISIT = 3
const SEND_TIMEOUT_MS = 1000

/**
 * Checks the messages that one enrolment received against all sends on its channel, and describes the first error.
 * `heard` lists the messages in order of arrival as `id=token` pairs.
 */
function faultIn(heard: string, sends: Map<string, Operation>, confirmed: Operation[]): string | undefined {
  const messages = heard.split(' ').map((pair) => pair.split('='))
  const ids = messages.map(([id]) => Number(id))
  for (const [at, [id, token = '']] of messages.entries()) {
    const send = sends.get(token)
    if (!send || send.status === 'fail') return `it got message ${id}, which was refused or never sent`
    if (send.status === 'ok' && fenceOf(send) !== Number(id)) return `it got message ${fenceOf(send)} as ${id}`
    if (Number(id) <= (ids[at - 1] ?? 0)) return `it got message ${id} after ${ids[at - 1]}`
  }
  const isDue = (id: number): boolean => id > (ids[0] ?? 0) && id < (ids.at(-1) ?? 0)
  const missed = confirmed.map(fenceOf).find((id) => isDue(id) && !ids.includes(id))
  return missed === undefined ? undefined : `it missed message ${missed}`
}

/**
 * Message ids follow the order of the log, so this model needs no search. The ids are recorded as fences, so the fence
 * check compares their order with real time.
 */
const model: Model = {
  initial: {},
  steps(operations) {
    const sends = operations.filter(({ f }) => f === 'send')
    const [byToken, confirmed] = [new Map(sends.map((send) => [String(send.input.token), send])), inFenceOrder(sends)]
    return operations
      .filter(({ output }) => output.heard)
      .map((visit) =>
        atMoment(
          visit.return,
          visit,
          (nothing: object) => faultIn(String(visit.output.heard), byToken, confirmed) ?? nothing,
        ),
      )
  },
}

/** Sends a few messages, and receives until the last confirmed one has come back. */
async function converse({ caller, random }: StepContext, key: string, me: Participant): Promise<Fields> {
  const heard: [id: number, token: unknown][] = []
  const messages = me.receive('talk')
  let lastSent = Infinity
  const hearing = (async () => {
    for await (const { id, body } of messages) if (heard.push([id, body]) && id >= lastSent) break
  })()
  // The promise is awaited below. This handler prevents an unhandled rejection if it fails before then.
  hearing.catch(() => undefined)
  let confirmed = 0
  for (let sent = 0; sent < SENDS_PER_VISIT; sent++) {
    const token = `${caller.now()}/${random()}`
    const send = async (): Promise<Fields> => ({
      fence: (await me.send('talk', token, { echo: true, timeout: SEND_TIMEOUT_MS })).id,
    })
    confirmed = Number((await caller.call(key, 'send', { token }, send))?.fence ?? confirmed)
  }
  lastSent = confirmed
  if ((heard.at(-1)?.[0] ?? 0) >= lastSent) await messages.return?.()
  await hearing
  return { heard: heard.map((message) => message.join('=')).join(' ') }
}

async function visit(context: StepContext): Promise<boolean> {
  const { client, caller, random, epoch } = context
  const key = `channel-${epoch}`
  const enrolAndConverse = async (): Promise<Fields> => {
    const me = await client.enroll(key, { name: `${caller.now()}/${random()}` })
    // A failed leave is ignored, because the library keeps sending a leave whose outcome is unknown.
    return converse(context, key, me).finally(() => me.leave().catch(() => undefined))
  }
  return (
    (await caller.ensureSession(key, PROTOCOL)) &&
    Boolean((await caller.call(key, 'visit', {}, enrolAndConverse))?.heard)
  )
}

export const channel: Workload = { model, tasks: [visit], verify: visit }
