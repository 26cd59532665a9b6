// Preloaded with `node --import`. Each message from the parent sets how far this process's wall clock is off.
// The answer is the time that the process then sees.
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
// The channel must not keep a process alive that would have ended.
process.channel?.unref()
