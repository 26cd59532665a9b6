// libp2p calls Promise.withResolvers, which Node 20 lacks. Import this file before libp2p.

function withResolvers<T>(): object {
  let settlers = {}
  const promise = new Promise<T>((resolve, reject) => (settlers = { resolve, reject }))
  return { promise, ...settlers }
}

if (!('withResolvers' in Promise)) {
  Object.defineProperty(Promise, 'withResolvers', { value: withResolvers, writable: true, configurable: true })
}
