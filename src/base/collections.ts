export function getOrAdd<K, V>(
  map: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  create: () => V,
): V {
  let value = map.get(key)
  if (value === undefined) map.set(key, (value = create()))
  return value
}

/** Compares by UTF-16 code unit. `localeCompare` could give different results on different replicas. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0
}

export function isEmpty(record: object): boolean {
  for (const key in record) if (Object.hasOwn(record, key)) return false
  return true
}

/** Returns a copy of the object without one of its keys. */
export function omit<T extends object, Key extends keyof T>(record: T, key: Key): Omit<T, Key> {
  // eslint-disable-next-line @typescript-eslint/no-unused-vars -- `delete` would make the copy slow to read.
  const { [key]: omitted, ...rest } = record
  return rest
}

/** Builds an object with its keys in a fixed order, so that equal objects have equal JSON. */
export const sortedObject = <T>(entries: (readonly [string, T])[]): Record<string, T> =>
  Object.fromEntries(entries.sort(([a], [b]) => compareText(a, b)))
