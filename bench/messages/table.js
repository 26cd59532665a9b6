import { median, printTable, spread } from '../support/figures.js'
import { BACKLOGS, TTL_MS } from './groups.js'

/** The parts that `--figures` can name. */
export const MESSAGE_PARTS = ['channel', 'largeBody', 'groups']

export const MESSAGE_FIGURES = {
  channel: { title: 'reliable messages a second, to three receivers' },
  largeBody: { title: 'a body of 16 MiB from sender to receiver, ms' },
  lockBeside: { title: 'lock and unlock meanwhile, median, ms' },
  slowestLockBeside: { title: 'the slowest of those, ms' },
  onePrimary: { title: "a group's messages a second, one primary" },
  manyPrimaries: { title: "a group's messages a second, 16 primaries" },
  takeover: { title: `takeover after a kill, with a TTL of ${TTL_MS} ms, ms` },
  backlogCost: { title: `CPU for a message, backlog of ${BACKLOGS[1]} / of ${BACKLOGS[0]}` },
}

export function printMessages(samples) {
  const clients = ['Petrel', 'NATS JetStream']
  const rows = Object.entries(MESSAGE_FIGURES).flatMap(([figure, { title }]) => {
    const values = clients.map((client) =>
      samples.filter((one) => one.figure === figure && one.client === client).map(({ value }) => value),
    )
    const ratio = values.every(({ length }) => length > 0) ? (median(values[0]) / median(values[1])).toFixed(2) : ''
    return values.flat().length === 0
      ? []
      : [[title, ...values.map((some) => (some.length > 0 ? spread(some) : '')), ratio]]
  })
  printTable([['median (range)', ...clients, 'Petrel / NATS'], ...rows])
  if (!samples.some(({ client }) => client === clients[1])) return
  console.log(
    '\nPetrel syncs a message on a majority before it acknowledges it. NATS has its default: it acknowledges first, and syncs every 2 minutes.',
  )
}
