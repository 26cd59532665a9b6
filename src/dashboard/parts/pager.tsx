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
      if (last === undefined && trail.length === 0) return undefined
      // Not `disabled`, which would drop the keyboard's focus on the last page.
      return (
        <>
          <button aria-disabled={trail.length === 0} onClick={() => setTrail(trail.slice(0, -1))}>
            Previous
          </button>
          <button aria-disabled={last === undefined} onClick={() => last && setTrail([...trail, cursorOf(last)])}>
            Next
          </button>
        </>
      )
    },
  }
}
