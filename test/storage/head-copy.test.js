import t from 'tap'
import { SimStorageBackend } from '#chaos/sim/storage-backend.js'
import { HeadCopy } from '#src/storage/head-copy.js'

const headAfter = (writes) => ({ term: 1, vote: 1, lastIndex: writes, lastTerm: 1, writes })

async function newDrive() {
  const drive = new SimStorageBackend()
  const file = () => drive.open({ alive: () => true, sync: (done) => done() }).openFile('witness')
  await HeadCopy.create(await file(), headAfter(0))
  return { drive, open: async (writes) => HeadCopy.open(await file(), headAfter(writes)) }
}

t.test('a kill and then a power cut cannot tear both slots', async (t) => {
  const { drive, open } = await newDrive()
  for (const writes of [0, 1]) (await open(writes)).write(headAfter(writes + 1))
  drive.cutPower(() => 'torn')
  await t.resolves(open(2))
})

t.test('a vote that reached only the database before a crash is witnessed before it can be sent', async (t) => {
  const { drive, open } = await newDrive()
  await open(1)
  drive.cutPower(() => 'lost')
  await t.rejects(open(0), /lost its last 1 synced writes/)
})

t.test('a witness that cannot be synced closes its file', async (t) => {
  const { drive } = await newDrive()
  const failing = drive.open({ alive: () => true, sync: (done) => done(new Error('input/output error')) })
  const file = await failing.openFile('witness')
  const closes = t.capture(file, 'close', file.close)
  await t.rejects(HeadCopy.open(file, headAfter(0)), /input\/output error/)
  t.equal(closes().length, 1)
})
