import { decodeBody, encodeBody, fromJson } from '../../api/bodies.js'
import { type Operation, type OperationOf, validateOperation, type ReplyOf } from '../../api/operations.js'
import { type GroupSettings, topicSchema } from '../../api/groups.js'
import { LIMITS } from '../../api/limits.js'
import type { Body, EncodedBody } from '../../api/messaging.js'
import { validate } from '../../api/validate.js'
import type { GroupView, ParkedMessage } from '../../api/views/messaging.js'
import { getOrAdd } from '../../base/collections.js'
import { checkName, checkOptions } from '../arguments.js'
import { CLOSE_GRACE_MS, type ClientContext } from '../context.js'
import { definitionQuery } from '../definitions.js'
import type { Lease } from '../lease/lease.js'
import { Outbox } from '../messaging/outbox.js'
import { readAnswerDuringUpgrade, readItems } from '../pages.js'
import type { Platform } from '../platform.js'
import { GroupInstance } from './instance.js'
import type { JoinOptions, PublishOptions } from './options.js'

/** The options of `client.createGroup`. */
export interface CreateGroupOptions {
  /** If true, and the group exists with other settings, they are replaced. */
  update?: boolean
  /** The file name that error messages give for the group's text. */
  file?: string
}

/** Implements the client's calls for groups, and keeps track of its instances. */
export class Groups {
  private readonly instances = new Set<GroupInstance>()
  private readonly outboxes = new WeakMap<Lease, Outbox>()
  /**
   * The last `publish` that is still waiting to learn the cluster's version. Later calls wait for it, to keep their
   * order.
   */
  private unconfirmed: Promise<unknown> | undefined

  constructor(
    private readonly context: ClientContext,
    private readonly platform: Platform,
  ) {}

  async create(group: unknown, options: CreateGroupOptions): Promise<{ name: string }> {
    checkOptions(options, ['update', 'file'], 'createGroup')
    const query = definitionQuery('group', group, { file: options.file, group: true })
    const settings = JSON.parse(await this.context.query(query)) as GroupSettings
    await this.context.operate({ type: 'create-group', settings, update: options.update === true || undefined })
    return { name: settings.name }
  }

  async publish(topic: string, given: unknown, options: PublishOptions): Promise<{ id: number }> {
    const { context } = this
    validate(topicSchema, topic, 'topic')
    checkOptions(options, ['timeout', 'signal', 'optional', 'traceparent'], 'publish')
    const encoded = encodeBody(given)
    const optional = options.optional === true || undefined
    const traceparent = context.traceparentToSend(options.traceparent)
    const operationFor = (body: Body): Operation => ({ type: 'publish', topic, body, optional, traceparent })
    const confirmed = context.confirmVersionFor(operationFor({ text: '' }))
    if (confirmed ?? this.unconfirmed) {
      // Each call checks at once. If the checks took turns, then in an outage their waits would add up.
      const turn = Promise.allSettled([confirmed, this.unconfirmed]).then(([own]) => own)
      this.unconfirmed = turn
      const check = await turn
      if (this.unconfirmed === turn) this.unconfirmed = undefined
      if (check.status === 'rejected') throw check.reason
    }
    return context.withLease((lease, beganAt) => {
      const outbox = getOrAdd(this.outboxes, lease, () => new Outbox(context, lease))
      return outbox.post(encoded, operationFor, options, beganAt)
    })
  }

  async join(group: string, options: JoinOptions): Promise<GroupInstance> {
    const instance = new GroupInstance(this.context, this.platform, group, options)
    const stopWatching =
      options.leaveOnSigterm === false ? undefined : this.platform.onTerminate?.(() => instance.leave())
    const forget = (): void => {
      this.instances.delete(instance)
      stopWatching?.()
    }
    this.instances.add(instance)
    instance.signal.addEventListener('abort', forget)
    await instance.join().catch((error: unknown) => {
      forget()
      throw error
    })
    return instance
  }

  async get(name: string): Promise<GroupView> {
    const view = await readAnswerDuringUpgrade(
      this.context,
      { type: 'group', name: checkName(name, 'group') },
      'getGroup',
    )
    return { ...view, slots: view.slots.map((slot) => ({ ...slot, state: fromJson(slot.state, 'the state') })) }
  }

  async listParked(group: string, after: number, limit: number): Promise<ParkedMessage[]> {
    const query = { type: 'parked', group: checkName(group, 'group'), after } as const
    const messages = await readItems(this.context, query, { subject: 'listParked', limit })
    return messages.map(({ body, ...rest }) => ({ ...rest, ...(body && readable(body)) }))
  }

  async getParkedBody(group: string, id: number): Promise<Pick<ParkedMessage, 'body' | 'json'>> {
    const query = { type: 'parked-body', group: checkName(group, 'group'), id } as const
    const parts = await readItems(this.context, query, { subject: 'getParkedBody' })
    return readable({ bytes: parts.some(({ bytes }) => bytes), text: parts.map(({ text }) => text).join('') })
  }

  /**
   * Resends or discards parked messages, and resolves to their count. Without ids, it handles at most as many as were
   * parked at the start, so that messages which are parked again meanwhile cannot keep it going for ever.
   */
  async resolveParked(
    group: string,
    as: OperationOf<'unpark'>['as'],
    ids: readonly number[] | undefined,
  ): Promise<number> {
    const operate = (which: object): Promise<ReplyOf<'unpark'>> =>
      this.context.operate(validateOperation({ type: 'unpark', group, as, ...which }, `${as}Parked`))
    if (ids !== undefined) return (await operate({ ids })).count
    const { parked } = await readAnswerDuringUpgrade(
      this.context,
      { type: 'group', name: checkName(group, 'group') },
      `${as}Parked`,
    )
    let total = 0
    let after: number | undefined
    for (let left = parked; left > 0;) {
      const { count, skipped } = await operate({ most: Math.min(left, LIMITS.parkedPerOperation), after })
      if (count === 0 && !skipped) break
      total += count
      left -= count + (skipped?.count ?? 0)
      after = skipped?.lastId ?? after
    }
    return total
  }

  /** Makes every instance leave, for the client's `close`. Returns undefined if there is no instance to wait for. */
  leaveAll(): Promise<unknown> | undefined {
    if (this.instances.size === 0) return undefined
    const leave = (instance: GroupInstance): Promise<unknown> =>
      instance.isLeaving
        ? instance.leave()
        : this.context.within(CLOSE_GRACE_MS, (done) => void instance.leave().then(done))
    return Promise.all([...this.instances].map(leave))
  }
}

/**
 * Decodes a parked message's body, or gives its JSON text. An unreadable body may be the very reason why the message
 * was parked.
 */
function readable(body: EncodedBody): Pick<ParkedMessage, 'body' | 'json'> {
  try {
    return { body: decodeBody(body) }
  } catch {
    return body.bytes ? {} : { json: body.text }
  }
}
