import { useState } from 'preact/hooks'

export const PAGE_SIZE = 50

/** Pages through a list whose pages each begin after the last row of the one before. Read one row more than a page. */
export function usePager<Cursor>() {
  const [trail, setTrail] = useState<Cursor[]>([])
  return {
    cursor: trail.at(-1),
    reset: () => setTrail([]),
    buttons<Row>(rows: Row[], cursorOf: (row: Row) => Cursor) {
      const last = rows.length > PAGE_SIZE ? rows[PAGE_SIZE - 1] : undefined
      // Until the next page has been read, `rows` are still those of the page before it.
      const next = last === undefined || cursorOf(last) === trail.at(-1) ? undefined : cursorOf(last)
      if (last === undefined && trail.length === 0) return undefined
      // The `disabled` attribute is not used, because it would drop the keyboard's focus on the last page.
      return (
        <span class="row">
          <button aria-disabled={trail.length === 0} onClick={() => setTrail(trail.slice(0, -1))}>
            Previous
          </button>
          <button aria-disabled={next === undefined} onClick={() => next !== undefined && setTrail([...trail, next])}>
            Next
          </button>
        </span>
      )
    },
  }
}

/** Pages through a list that the page already has in full. */
export function usePageOf<Row>(all: Row[]) {
  const pager = usePager<number>()
  const from = pager.cursor ?? 0
  const rows = all.slice(from, from + PAGE_SIZE + 1)
  return { rows: rows.slice(0, PAGE_SIZE), buttons: pager.buttons(rows, () => from + PAGE_SIZE) }
}
