// The benchmark loads this file into each node. SIGUSR2 then turns off or on both the making of records and their writing.
import { ChangeFeed } from '#src/machine/change-feed.js'
import { HistoryStore } from '#src/service/history/store.js'

const feeds = new Set()
const { subscribe } = ChangeFeed.prototype
const { flush } = HistoryStore.prototype
let isOn = true

ChangeFeed.prototype.subscribe = function (subscriber) {
  feeds.add(this)
  subscribe.call(this, subscriber)
}
HistoryStore.prototype.flush = function () {
  return isOn ? flush.call(this) : Promise.resolve()
}
process.on('SIGUSR2', () => {
  isOn = !isOn
  for (const feed of feeds) feed.wantsActivity = isOn
})
