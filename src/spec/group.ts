import type { PrepareQuery } from '../api/frames.js'
import { groupSchema, type GroupSettings, standbySchema } from '../api/groups.js'
import { toMilliseconds } from '../base/duration.js'
import { kindOf } from './definition.js'
import { type Path, DefinitionError } from './definition-error.js'
import { parseShape } from './parse-shape.js'
import { spanOf, isMap } from './values.js'
import { readYaml } from './yaml-file.js'

const DEFAULTS = { attempts: 3, timeoutMs: 30_000, backoffMs: 100, maxPending: 100_000 }

/** Validates a group's text. The settings are the same however the file was laid out. */
export function prepareGroup({ text, file }: Pick<PrepareQuery, 'text' | 'file'>): GroupSettings {
  return readYaml(text, file, (value) => {
    const keysAt = ([table]: Path): string[] => Object.keys((table === 'standby' ? standbySchema : groupSchema).shape)
    const group = parseShape(groupSchema, tidy(value), keysAt)
    const amqp = group.topics.findIndex((filter) => filter.split('.').includes('#'))
    if (amqp !== -1) throw new DefinitionError(['topics', amqp], 'write > for the rest of a topic, and not #')
    return {
      name: group.group,
      topics: [...new Set(group.topics)].sort(),
      primaries: group.primaries ?? 1,
      routing: group.routing ?? 'round-robin',
      standby: { secondary: group.standby?.secondary ?? 'warm', dr: group.standby?.dr ?? 'warm' },
      attempts: group.attempts ?? DEFAULTS.attempts,
      timeoutMs: spanOf(group.timeout, ['timeout']) ?? DEFAULTS.timeoutMs,
      backoffMs: toMilliseconds(group.backoff) ?? DEFAULTS.backoffMs,
      maxPending: group.maxPending ?? DEFAULTS.maxPending,
      ...(group.prefetch !== undefined && group.prefetch > 1 && { prefetch: group.prefetch }),
    }
  })
}

/**
 * Expands the short forms of a group's file, such as one filter without a list, and drops `$schema`, which is only for
 * editors.
 */
function tidy(group: unknown): unknown {
  if (!isMap(group)) return group
  const kind = kindOf(group) ?? 'group'
  if (kind !== 'group') throw new DefinitionError([kind], `this file declares a ${kind}, and not a group`)
  delete group.$schema
  if (group.standby === null) delete group.standby
  if (typeof group.topics === 'string') group.topics = [group.topics]
  return group
}
