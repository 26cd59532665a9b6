// The settings of groups, and the syntax of topics and of the filters that match them.
import { z } from 'zod'
import { MAX_DURATION_MS } from '../base/duration.js'
import { quote } from './errors.js'
import { LIMITS } from './limits.js'
import { durationSchema, nameSchema } from './protocol.js'

export const SITES = ['main', 'dr'] as const
export const INSTANCE_ROLES = ['primary', 'secondary', 'dr'] as const

const TOPIC = /^[^\s.*>]+(\.[^\s.*>]+)*$/
const FILTER = /^(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)$/

export const topicSchema = nameSchema.regex(TOPIC, 'a topic is words joined by dots, with no blanks, * or >')

const filter = nameSchema.regex(
  FILTER,
  'a filter is words joined by dots, with no blanks; * stands for one word, and > at the end for the rest',
)
const filters = z.array(filter).min(1).max(LIMITS.topicFilters)
const warmth = z.enum(['hot', 'warm', 'cold'])
const primaries = z.int().min(1).max(LIMITS.primaries)
const routing = z.enum(['round-robin', 'lru'])
const attempts = z.int().min(1).max(1000)
const prefetch = z.int().min(1).max(LIMITS.prefetch)
const maxPending = z.int().min(1).max(100_000_000)

export const standbySchema = z.strictObject({
  secondary: warmth.optional().describe('How instances of the main site stand by. The default is warm.'),
  dr: warmth.optional().describe('How those of the disaster-recovery site do. The default is warm.'),
})

/** A group as a user declares it in a file. */
export const groupSchema = z.strictObject({
  group: nameSchema.describe('The name of the group.'),
  topics: filters.describe('What it consumes. In a filter * stands for one word, and > for the rest.'),
  primaries: primaries.optional().describe('How many instances handle messages at once. The default is 1.'),
  routing: routing.optional().describe('How several primaries share messages. The default is round-robin.'),
  standby: standbySchema
    .optional()
    .describe('Hot standbys handle every message, warm ones idle, cold ones are started on need.'),
  attempts: attempts.optional().describe('How often a message is tried before it is parked. The default is 3.'),
  timeout: durationSchema.optional().describe('A handler that takes longer has failed. The default is 30s.'),
  backoff: durationSchema
    .optional()
    .describe('The pause after a handler has thrown. It doubles each time. The default is 100ms.'),
  maxPending: maxPending
    .optional()
    .describe('With this many messages unhandled, publishing waits. The default is 100000.'),
  prefetch: prefetch
    .optional()
    .describe('How many messages a primary may have uncommitted. That many may run twice. The default is 1.'),
})

/** A group's settings as the cluster stores them, with every default filled in but that of `prefetch`. */
export const groupSettingsSchema = z.strictObject({
  name: nameSchema,
  topics: filters,
  primaries,
  routing,
  standby: standbySchema.required(),
  attempts,
  timeoutMs: z.int().min(1).max(MAX_DURATION_MS),
  backoffMs: z.int().min(0).max(MAX_DURATION_MS),
  maxPending,
  /** A `prefetch` of 1 is left out, because cluster version 1 does not have the key. */
  prefetch: prefetch.optional().describe('It is left out if it is 1.'),
})

export type GroupFile = z.infer<typeof groupSchema>
export type GroupSettings = z.infer<typeof groupSettingsSchema>
export type Site = (typeof SITES)[number]
export type InstanceRole = (typeof INSTANCE_ROLES)[number]

export const PREFETCH_VERSION = 2

export const prefetchOf = ({ prefetch = 1 }: GroupSettings): number => prefetch

export const describeUnmatched = (topic: string): string => `no group matches the topic ${quote(topic)}`

export const standbyRoleAt = (site: Site): 'secondary' | 'dr' => (site === 'dr' ? 'dr' : 'secondary')
