import { assertDefined } from '../../../src/base/assert.js'
import type { GroupFile, HandlerContext } from '../../../src/client/index.js'
import type { Group } from '../../../src/machine/messaging/groups/group.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import { PrefetchChecks } from './prefetch-checks.js'
import { checkTrace, traceOf } from './traces.js'
import type { WorkloadContext, Workload } from './workload.js'

const TIMEOUT_MS = 1000
const ATTEMPTS = 3
const MAX_PENDING = 6

const common = { attempts: ATTEMPTS, timeout: TIMEOUT_MS, backoff: 20, maxPending: MAX_PENDING }
const SERVED: GroupFile[] = [
  { group: 'single', topics: ['work.single'], standby: { secondary: 'hot' }, ...common },
  { group: 'dealt', topics: ['work.dealt'], primaries: 2, ...common },
  { group: 'lru', topics: ['work.lru'], primaries: 2, routing: 'lru', ...common },
  { group: 'ahead', topics: ['work.ahead'], standby: { secondary: 'hot' }, prefetch: 4, ...common },
  { group: 'lru-ahead', topics: ['work.lru-ahead'], primaries: 2, routing: 'lru', prefetch: 3, ...common },
]
/** No instance joins this group, so its backlog counts the messages that handlers have emitted. */
const AUDIT: GroupFile = { group: 'audit', topics: ['handled.>'] }

/** No group matches this topic until somebody adopts it, so what handlers emit to it is parked and later resent. */
const STRAY_TOPIC = 'stray'
const ADOPTER: GroupFile = { group: 'adopter', topics: [STRAY_TOPIC] }

/** Each commit appends a message's token and its fence. */
type State = [token: number, fence: number][]

interface Published {
  group: string
  publisher: string
  poison: boolean
  emitsStray: boolean
  id?: number
  refused: boolean
  committed: boolean
  /** The highest fence under which a primary has begun to handle the message. */
  fence: number
}

/** Instances at both sites join and leave, and their handlers are slow, throw or hang. */
export function groups({ reference }: WorkloadContext): Workload {
  const published = new Map<number, Published>()
  const beganAtVersion1 = reference.settings.version < 2
  const states = new Map<string, string>()
  const lastTokens = new Map<string, number>()
  const created = new Set<string>()
  const prefetchChecks = new PrefetchChecks()
  let commits = 0
  let strays = 0

  const find = (name: string): Group | undefined =>
    reference.messaging.views.allGroups().find(({ settings }) => settings.name === name)
  const isParked = ({ group, id }: Published): boolean =>
    id !== undefined && find(group)?.parkedById.get(id) !== undefined

  function checkCommits(group: Group, slot: number, text: string): void {
    const key = `${group.settings.name} slot ${slot}`
    if (text === 'null' || text === (states.get(key) ?? '[]')) return
    const [before, after] = [JSON.parse(states.get(key) ?? '[]') as State, JSON.parse(text) as State]
    check(
      JSON.stringify(after.slice(0, before.length)) === JSON.stringify(before),
      'a successor inherits the state',
      () => key,
    )
    states.set(key, text)
    for (const [token, fence] of after.slice(before.length)) {
      const message = assertDefined(published.get(token), 'the message')
      const what = (): string => `${key} committed message ${token} under fence ${fence}`
      check(!message.committed, 'exactly one result commits', what)
      check(fence === message.fence, 'only the latest attempt commits', what)
      check(!message.refused, 'a refused message never arrives', what)
      const stream = `${message.publisher} to ${message.group}`
      const ordered = group.slots.length > 1 || token > (lastTokens.get(stream) ?? 0)
      check(ordered, "a sender's messages keep their order", what)
      if (group.slots.length === 1) lastTokens.set(stream, token)
      message.committed = true
      commits++
      if (message.emitsStray) strays++
    }
  }

  async function handle(
    user: SimUser,
    { message: { body: token, traceparent }, state, role, fence, attempt, emit, signal }: HandlerContext<State, number>,
  ): Promise<State> {
    const message = assertDefined(published.get(token), 'the message')
    checkTrace(traceparent, token, beganAtVersion1)
    if (role !== 'primary') {
      const basis = message.committed && !state.some(([other]) => other === token)
      check(basis, 'a hot standby gets what has committed, with the state before it', () => `message ${token}`)
    } else {
      check(
        attempt <= ATTEMPTS,
        'a message is parked after its attempts',
        () => `message ${token} has attempt ${attempt}`,
      )
      message.fence = Math.max(message.fence, fence)
      prefetchChecks.noteBegun(fence, signal)
    }
    emit('handled.one', token)
    if (message.emitsStray) emit(STRAY_TOPIC, token)
    if (user.prng.chance(0.3)) await user.sleep(user.prng.scale(1, 2 * TIMEOUT_MS))
    if (!message.poison && !user.prng.chance(0.05)) return [...state, [token, fence]]
    prefetchChecks.noteThrown(fence)
    throw new Error('the handler has thrown')
  }

  async function publish(user: SimUser, group: string): Promise<Published> {
    const message = {
      group,
      publisher: user.name,
      poison: user.prng.chance(0.05),
      // Cluster version 1 drops what no group matches.
      emitsStray: published.size % 4 === 0 && reference.settings.version >= 2,
      refused: false,
      committed: false,
      fence: 0,
    }
    const token = published.set(published.size + 1, message).size
    const { timeout, signal } = user.waitOptions(true)
    const outcome = await user.call(
      `publish ${token}`,
      user.client.publish(`work.${group}`, token, { timeout, signal, traceparent: traceOf(token) }),
    )
    if (outcome.ok) return Object.assign(message, outcome.value)
    message.refused = outcome.code !== 'OUTCOME_UNKNOWN'
    check(!message.refused || !message.committed, 'a refused message never arrives', () => `message ${token}`)
    return message
  }

  async function resendStrays(user: SimUser, group: string): Promise<void> {
    const { client, prng } = user
    const unheard = await user.call('publish to nobody', client.publish('nobody', 0), ['NOT_FOUND'])
    check(!unheard.ok, 'a publish that matches no group fails', () => user.name)
    if (prng.chance(0.3)) await user.call(`create ${ADOPTER.group}`, client.createGroup(ADOPTER))
    const ids = [...(find(group)?.parkedById ?? [])].filter(({ unmatched }) => unmatched).map(({ id }) => id)
    if (ids.length > 0) await user.call(`resend from ${group}`, client.resendParked(group, ids), ['NOT_FOUND'])
  }

  return {
    protocols: {},
    mayRunTogether: () => true,
    checkSession: () => undefined,

    checkEntry() {
      const all = reference.messaging.views.allGroups()
      for (const group of all.filter(({ settings }) => SERVED.some(({ group }) => group === settings.name))) {
        const { slots, assignment, pending, settings } = group
        slots.forEach((slot, at) => checkCommits(group, at, group.stateOf(slot)))
        prefetchChecks.checkClaims(group)
        check(pending <= MAX_PENDING, 'publishing waits at maxPending', () => `${settings.name} has ${pending}`)
        const mainIsLeft = assignment.all().some(({ row }) => row.site === 'main' && !row.silent)
        const idleDr = slots.some(({ primary, claim }) => primary?.row.site === 'dr' && !claim)
        check(!mainIsLeft || !idleDr, 'DR acts only when no other is left', () => settings.name)
      }
      const emitted = find(AUDIT.group)?.pending ?? 0
      check(
        emitted === commits,
        'what a handler emits commits with its state',
        () => `${commits} commits emitted ${emitted}`,
      )
      const parked = all.flatMap(({ parkedById }) => [...parkedById]).filter(({ unmatched }) => unmatched)
      const kept = parked.length + (find(ADOPTER.group)?.pending ?? 0)
      check(kept === strays, 'an emitted message is parked or delivered', () => `${kept} of ${strays} are stored`)
    },

    checkEnd() {
      for (const { group } of SERVED) {
        const open = [...published.values()].filter(
          (one) => one.group === group && one.id && !one.committed && !isParked(one),
        )
        const pending = find(group)?.pending ?? 0
        check(
          open.length <= pending,
          'no lost message',
          () => `${group} owes ${open.length} messages, and has ${pending}`,
        )
      }
      return reference.messaging.views
        .allGroups()
        .reduce((sum, { pending, parkedById }) => sum + pending + parkedById.size, 0)
    },

    async step(user) {
      const { prng, client } = user
      const settings = prng.pick(SERVED.filter(({ prefetch }) => !prefetch || reference.settings.version >= 2))
      for (const file of [AUDIT, settings].filter(({ group }) => !created.has(group))) {
        if (!(await user.call(`create ${file.group}`, client.createGroup(file))).ok) return false
        created.add(file.group)
      }
      const joining = client.joinGroup<State, number>(settings.group, {
        name: user.name,
        site: prng.pick(['main', 'main', 'dr']),
        initial: [],
        handle: (context) => handle(user, context),
        onPromote: () => prng.chance(0.2) && user.sleep(prng.scale(1, 500)),
        onError: (error) => user.rethrowViolation(error),
      })
      const joined = await user.call(`join ${settings.group}`, joining)
      if (!joined.ok) return false
      const instance = joined.value
      const own = await Promise.all(Array.from({ length: prng.pick([1, 2, 5]) }, () => publish(user, settings.group)))
      // While this instance stays and can reach the cluster, the group can make progress, so every message must be
      // committed or parked.
      const isOpen = (message: Published): boolean =>
        message.id !== undefined && !message.committed && !isParked(message)
      if (prng.chance(0.7))
        while (!instance.signal.aborted && !user.isStranded && own.some(isOpen)) await user.sleep(50)
      await instance.leave()
      if (reference.settings.version >= 2 && prng.chance(0.2)) await resendStrays(user, settings.group)
      return own.some(({ id }) => id !== undefined)
    },
  }
}
