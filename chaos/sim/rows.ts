/** Applies the changes to `rows`. A null value deletes its key. */
export function updateRows(changes: Iterable<[string, string | null]>, rows: Map<string, string>): void {
  for (const [key, value] of changes) {
    if (value === null) rows.delete(key)
    else rows.set(key, value)
  }
}
