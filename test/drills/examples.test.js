import t from 'tap'
import { spawnFor } from '../support/real.js'

const ENDINGS = {
  immunization: /its worker was restarted.*done by restarted worker.*each dose once: A-17, B-4/s,
  shop: /each of the 5 items was shipped once.*charge, ship lamp, refund, unreserve/s,
  orders: /main-2: primary.*-cold-\d+: primary.*main-1: primary.*400 orders, and the total is exact: 5197/s,
  deploys: /begin migration under fence \d+ +running: migration\n.*the migration ran alone/s,
}

t.jobs = 2

for (const [name, ending] of Object.entries(ENDINGS)) {
  t.test(`the example ${name}`, async (t) => {
    const { status, stdout, stderr } = await spawnFor(t, [process.execPath, `examples/${name}/main.js`]).result()
    t.same([status, stderr], [0, ''])
    t.match(stdout, ending)
  })
}
