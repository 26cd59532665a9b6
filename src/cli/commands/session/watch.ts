// `petrel session watch` prints the events of a session as they happen.
import { printable, quote } from '../../../api/errors.js'
import { recipeOf } from '../../../api/recipes.js'
import { describePeriod } from '../../../base/duration.js'
import type { SessionEvent } from '../../../client/index.js'
import { NO_LISTS, withSession } from '../../cluster-access.js'
import { type ClientFlags } from '../../options.js'
import { printError } from '../../output.js'
import { stopSignal } from '../../signals.js'

export function watch(name: string, flags: ClientFlags): Promise<void> {
  return withSession(flags, name, async (client) => {
    let unwatch: (() => void) | undefined
    await new Promise<void>((resolve, reject) => {
      stopSignal().addEventListener('abort', () => resolve())
      process.stdout.on('error', (error: NodeJS.ErrnoException) => (error.code === 'EPIPE' ? resolve() : reject(error)))
      unwatch = client.watchSession(name, (event) => {
        const at = new Date().toISOString()
        const line = flags.json ? JSON.stringify({ at, ...event }) : `${at} ${describe(event)}`
        process.stdout.write(`${printable(line)}\n`)
        if (event.type === 'closed') resolve()
      })
      // A missing session is an error, unless it belongs to a recipe, whose session exists only while in use. The check
      // comes after the watch has begun, so that a close between the two cannot go unnoticed.
      if (recipeOf(name)) return
      client.getSession(name, NO_LISTS).then(({ started }) => {
        if (!started) printError(`watching ${quote(name)}, which starts when every role has its minimum`)
      }, reject)
    }).finally(() => unwatch?.())
  })
}

function describe(event: SessionEvent): string {
  const detail = (word: string, text: string | null): string => (text == null ? '' : ` ${word} ${quote(text)}`)
  switch (event.type) {
    case 'enabled':
    case 'disabled':
      return `${event.type} ${quote(event.action)}`
    case 'joined':
    case 'left':
      return `${event.type} ${quote(event.name)}${detail('as', event.role)}`
    case 'started':
    case 'finished': {
      const who = `${detail('by', event.participant)}${detail('labelled', event.label)}${detail('from client', event.client)}`
      const outcome = event.type === 'finished' ? `, outcome ${event.outcome}` : ''
      return `${event.type} ${quote(event.action)}${who}, fence ${event.fence}${event.since ? `, granted at ${event.since}` : ''}${outcome}`
    }
    case 'delayed': {
      const who = `${detail('by', event.participant)}${detail('labelled', event.label)}${detail('from client', event.client)}`
      return `delayed ${quote(event.action)}${who}, for at least ${describePeriod(event.delayMs)}`
    }
    case 'closed':
      return 'closed'
  }
}
