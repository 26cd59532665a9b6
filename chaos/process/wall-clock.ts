// This module is preloaded with `node --import` to shift the process's wall clock. Each message from the parent sets
// the offset, and the reply is the time that the process then sees.
let shiftMs = 0

const trueNow = Date.now
Date.now = () => trueNow() + shiftMs
globalThis.Date = new Proxy(Date, {
  apply: () => new Date().toString(),
  construct: (target, parts, derived) =>
    Reflect.construct(target, parts.length > 0 ? parts : [Date.now()], derived) as Date,
})

process.on('message', (ms) => {
  shiftMs = Number(ms)
  process.send?.(new Date().getTime())
})
// The IPC channel must not keep a process alive that would otherwise have ended.
process.channel?.unref()
