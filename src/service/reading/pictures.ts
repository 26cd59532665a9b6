// Reads the lists of a session's picture, which is the state that a watch begins with.
import { quote } from '../../api/errors.js'
import type { PictureLists } from '../../api/pictures.js'
import type { Clock } from '../../base/clock.js'
import type { ListPosition } from '../../machine/core/listing.js'
import { pictureListsOf, type SessionViews } from '../../machine/sessions/views.js'
import { pageBounds, type PageRead, readPage } from './pages.js'
import { tooLong } from './whole-read.js'

/**
 * How a watcher gets a session's participants and running actions: `whole` in the picture itself, in `pages` that it
 * asks for one by one, or `none` if it does without them.
 */
export type PictureMode = 'whole' | 'pages' | 'none'

/**
 * The longest picture that is sent whole. A whole picture must show the state at one entry, so it is read in a single
 * step, and its limit is smaller than that of a list.
 */
export const WHOLE_PICTURE_LENGTH = 4 * 1024 * 1024

export type PicturePage = Pick<PageRead<unknown>, 'rest' | 'work'> & { lists: PictureLists }

export function readPictureLists(
  views: SessionViews,
  clock: Clock,
  { session, mode }: { session: string; mode: PictureMode },
  after: ListPosition,
): PicturePage {
  if (mode === 'none') return { lists: pictureListsOf([]), rest: undefined, work: 0 }
  const whole = { items: Infinity, scanned: Infinity, length: WHOLE_PICTURE_LENGTH }
  const { items, rest, work } = readPage(
    views.listPicture(session),
    after,
    mode === 'whole' ? whole : pageBounds(clock),
  )
  if (mode === 'whole' && rest) throw tooLong(`the picture of the session ${quote(session)}`, WHOLE_PICTURE_LENGTH)
  return { lists: pictureListsOf(items), rest, work }
}
