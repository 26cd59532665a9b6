// The operations of channels and groups. An operation that allows any token can only affect an upload, or what its own
// lease has already enrolled, joined or sent.
import { z } from 'zod'
import { addressing, qualityChangesSchema } from './channels.js'
import { defineOperation } from './define.js'
import { groupSettingsSchema, PREFETCH_VERSION, SITES, topicSchema } from './groups.js'
import { LIMITS } from './limits.js'
import { bodySchema as body, counter, inboxSchema, partSchema } from './messaging.js'
import { nameSchema as name } from './protocol.js'
import { adminOnly, anyToken, mustCover, mustCoverAll } from './scope-rules.js'
import { TRACEPARENT_FEATURE, traceparentSchema } from './traceparent.js'

const flag = z.literal(true).optional()
const traceparent = traceparentSchema.optional()
const state = z.string().max(LIMITS.stateBytes)

export const messagingOperations = [
  // Stores one part of a long body. Without `upload` it begins a new upload. The reply has the upload's id.
  defineOperation({
    type: 'part',
    request: () => ({ upload: counter.optional(), index: counter.max(LIMITS.parts), text: partSchema }),
    reply: ['stored'],
    scope: anyToken,
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    history: 'never',
  }),
  defineOperation({
    type: 'drop-upload',
    request: () => ({ upload: counter }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: false,
    resources: 'releases',
    persistent: true,
    since: 1,
    history: 'never',
  }),
  // Gives up a `send` or `publish` that waits for room. The reply is `blocked` if the message was withdrawn, and `ok`
  // if it had already been admitted.
  defineOperation({
    type: 'withdraw',
    request: () => ({ request: counter }),
    reply: ['ok', 'blocked'],
    scope: anyToken,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
  }),
  // Acknowledges everything in an inbox up to a position.
  defineOperation({
    type: 'ack',
    request: () => ({ inbox: inboxSchema, through: counter }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
  }),
  // Sends a message on a channel. With `atOnce`, a message that would have to wait for room is `blocked` instead.
  defineOperation({
    type: 'send',
    request: () => ({ enroll: counter, channel: name, ...addressing, body, atOnce: flag }),
    reply: ['stored', 'blocked'],
    scope: anyToken,
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
    laterFeatures: [TRACEPARENT_FEATURE],
  }),
  // Begins or ends a receiver's loop. Messages above `seen` that an earlier loop was handed go to other receivers.
  defineOperation({
    type: 'listen',
    request: () => ({ enroll: counter, channel: name, on: z.boolean(), seen: counter }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
  }),
  defineOperation({
    type: 'set-channel',
    request: () => ({ session: name, channel: name, qualities: qualityChangesSchema }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
  }),
  // Creates a group, or with `update` changes its settings. The token must cover the group's filters as well as its
  // name, or the group could read other clients' topics.
  defineOperation({
    type: 'create-group',
    request: () => ({ settings: groupSettingsSchema, update: flag }),
    reply: ['ok'],
    scope: (scope, { settings, update }) =>
      update
        ? "is not an admin's, and a group's old filters may be beyond it"
        : mustCoverAll(scope, [settings.name, ...settings.topics]),
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    laterFeatures: [
      {
        name: 'the key "prefetch"',
        since: PREFETCH_VERSION,
        isUsed: ({ settings }) => settings.prefetch !== undefined,
      },
    ],
    history: 'if-changed',
    newNames: ({ settings }) => [settings.name],
  }),
  defineOperation({
    type: 'delete-group',
    request: () => ({ group: name, force: flag }),
    reply: ['ok'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
    startsCleanup: true,
  }),
  // Sends a message to every group whose filters match the topic. If none does, the operation fails, unless `optional`
  // is set, in which case the message is dropped.
  defineOperation({
    type: 'publish',
    request: () => ({ topic: topicSchema, body, atOnce: flag, optional: flag, traceparent }),
    reply: ['stored', 'blocked'],
    scope: (scope, { topic }) => mustCover(scope, topic),
    needsLease: false,
    resources: 'allocates',
    persistent: false,
    since: 1,
    history: 'never',
    laterFeatures: [
      { name: 'the option "optional"', since: 2, isUsed: ({ optional }) => optional === true },
      TRACEPARENT_FEATURE,
    ],
  }),
  // Adds an instance to a group. Later operations refer to the instance by the sequence number of this one. With
  // `pipelined`, the instance declares that it can handle claims that follow others. Any other gets single claims.
  defineOperation({
    type: 'join',
    request: () => ({ group: name, name, site: z.enum(SITES), initial: state.optional(), pipelined: flag }),
    reply: ['ok'],
    scope: (scope, { group }) => mustCover(scope, group),
    needsLease: true,
    resources: 'allocates',
    persistent: false,
    since: 1,
    laterFeatures: [
      { name: 'the option "pipelined"', since: PREFETCH_VERSION, isUsed: ({ pipelined }) => pipelined === true },
    ],
    newNames: ({ name }) => [name],
  }),
  defineOperation({
    type: 'quit',
    request: () => ({ join: counter }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'releases',
    persistent: true,
    since: 1,
  }),
  // Records that an instance has handled a message, with the slot's new state and the messages that the handler emits.
  // An emitted message that no group matches is parked, or dropped if it is `optional`.
  defineOperation({
    type: 'commit',
    request: () => ({
      join: counter,
      fence: counter,
      state: state.optional(),
      emit: z
        .array(z.strictObject({ topic: topicSchema, body, optional: flag, traceparent }))
        .max(LIMITS.emitted)
        .optional(),
    }),
    reply: ['ok'],
    scope: (scope, { emit = [] }) =>
      mustCoverAll(
        scope,
        emit.map(({ topic }) => topic),
      ),
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
    laterFeatures: [
      { name: 'the option "optional"', since: 2, isUsed: ({ emit = [] }) => emit.some(({ optional }) => optional) },
      { ...TRACEPARENT_FEATURE, isUsed: ({ emit = [] }) => emit.some(TRACEPARENT_FEATURE.isUsed) },
    ],
  }),
  // Records that a handler has failed.
  defineOperation({
    type: 'fail',
    request: () => ({
      join: counter,
      fence: counter,
      cause: z.string().max(LIMITS.causeLength),
      /** The next attempt goes to another instance, if there is one. */
      stepDown: flag,
      /** The cluster had no room for the result, so this attempt does not count. */
      excused: flag,
    }),
    reply: ['ok'],
    scope: anyToken,
    needsLease: true,
    resources: 'neutral',
    persistent: true,
    since: 1,
  }),
  // Resends or discards parked messages. Without `ids`, it takes the oldest `most` whose ids are above `after`.
  defineOperation({
    type: 'unpark',
    request: () => ({
      group: name,
      as: z.enum(['resend', 'discard']),
      ids: z.array(counter).max(LIMITS.parkedPerOperation).optional(),
      most: counter.max(LIMITS.parkedPerOperation).optional(),
      after: counter.optional(),
    }),
    reply: ['counted'],
    scope: adminOnly,
    needsLease: false,
    resources: 'releases',
    persistent: false,
    since: 1,
    laterFeatures: [{ name: 'the option "after"', since: 2, isUsed: ({ after }) => after !== undefined }],
  }),
] as const
