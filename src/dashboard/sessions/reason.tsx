import type { ComponentChildren } from 'preact'
import { quote } from '../../api/errors.js'
import { hrefOf } from '../route.js'

/** Returns the ways in which a reason may write a session's name. It writes a rate's name without its prefix. */
const mentionsOf = (session: string): string[] =>
  session.startsWith('rate/') ? [quote(session), `the rate ${quote(session.slice('rate/'.length))}`] : [quote(session)]

/** Shows why a request waits, with a link at the first mention of each of the sessions. */
export function Reason({ text, sessions = [] }: { text: string; sessions?: string[] }) {
  const parts: ComponentChildren[] = []
  let rest = text
  // The sessions are in the order in which the reason names them.
  for (const session of sessions) {
    const mention = mentionsOf(session).find((one) => rest.includes(one))
    if (mention === undefined) continue
    const at = rest.indexOf(mention)
    parts.push(rest.slice(0, at), <a href={hrefOf('cluster', session)}>{mention}</a>)
    rest = rest.slice(at + mention.length)
  }
  return <span class="wraps">{[...parts, rest]}</span>
}
