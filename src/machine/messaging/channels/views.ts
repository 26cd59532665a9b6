import type { ListItems, Sections } from '../../../api/lists.js'
import { arrayListing, keyAt, type Listing, sectionedListing } from '../../core/listing.js'
import type { Participant } from '../../sessions/rows.js'
import type { SessionViews } from '../../sessions/views.js'
import type { Channels } from './channels.js'

type Receiver = Sections['channels']['receivers']

/** Lists a session's channels, and then the receivers of each channel in order of arrival. */
export function listChannels(
  channels: Channels,
  views: SessionViews,
  session: string,
  section?: string,
): Listing<ListItems['channels']> {
  const declared = views.channelsIn(session)
  const receivers: Listing<Receiver> = function* (after) {
    const first = keyAt(after, 0, 0)
    for (const [index, [channel]] of declared.entries()) {
      if (index < first) continue
      const receiverSet = channels.get(session, channel)?.receiverSet
      const itemsOf = (participant: Participant): Receiver[] => {
        const inbox = receiverSet?.of(participant)?.inbox
        return inbox ? [{ channel, name: participant.name, unacknowledged: inbox.size }] : []
      }
      for (const entry of views.listParticipants(session, itemsOf)(index === first ? after.slice(1) : []))
        yield { ...entry, position: [index, ...entry.position] }
    }
  }
  const summaries = arrayListing(declared, ([name, qualities]) => channels.summarize(session, name, qualities))
  return sectionedListing<Sections['channels']>({ channels: summaries, receivers }, section)
}
