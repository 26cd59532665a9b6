import { useParams } from '../route.js'

export const PAGE_SIZE = 50

/**
 * Pages through a list whose pages each begin at a cursor. The cursors of the pages up to the current one are kept in the
 * address under `key`, and `parse` reads one back.
 */
export function usePager<Cursor extends string | number>(key: string, parse: (written: string) => Cursor) {
  const [written, setWritten] = useParams(key)
  const trail = written
    .map(parse)
    .filter((one) => typeof one === 'string' || (Number.isSafeInteger(one) && Number(one) >= 0))
  const setTrail = (cursors: Cursor[]): void => setWritten(cursors.map(String))
  const cursor = trail.at(-1)

  /** Returns the buttons for a list whose read gives the cursor of the next page, or null on the last page. */
  function buttonsTo(following: Cursor | null) {
    if (following === null && trail.length === 0) return undefined
    // Until the next page has been read, `following` is still that of the page before it.
    const next = following === cursor ? null : following
    // The `disabled` attribute is not used, because it would drop the keyboard's focus on the last page.
    return (
      <span class="row">
        <button aria-disabled={trail.length === 0} onClick={() => setTrail(trail.slice(0, -1))}>
          Previous
        </button>
        <button aria-disabled={next === null} onClick={() => next !== null && setTrail([...trail, next])}>
          Next
        </button>
        <span class="faint">page {trail.length + 1}</span>
      </span>
    )
  }

  /** Returns the buttons for a list of which one row more than a page has been read. */
  function buttons<Row>(rows: Row[], cursorOf: (row: Row) => Cursor) {
    const last = rows.length > PAGE_SIZE ? rows[PAGE_SIZE - 1] : undefined
    return buttonsTo(last === undefined ? null : cursorOf(last))
  }

  return { cursor, reset: () => setTrail([]), buttons, buttonsTo }
}

/** Pages through a list that the page already has in full. */
export function usePageOf<Row>(key: string, all: Row[]) {
  const pager = usePager(key, Number)
  const from = pager.cursor ?? 0
  const rows = all.slice(from, from + PAGE_SIZE + 1)
  return { rows: rows.slice(0, PAGE_SIZE), buttons: pager.buttons(rows, () => from + PAGE_SIZE) }
}
