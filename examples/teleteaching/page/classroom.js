import { openAudio } from './audio.js'
import { endpoints } from './cluster.js'
import { connect } from './petrel.js'
import { SLIDES } from './slides.js'

const find = (selector) => document.querySelector(selector)
const all = (selector) => [...document.querySelectorAll(selector)]
const complain = (error) => void (find('#problem').textContent = error.message)
const untilAborted = (signal) =>
  new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', resolve)))

function followRoom(client) {
  const people = new Set()
  return client.watchSession('classroom', (event) => {
    if (event.type === 'joined') people.add(event.name)
    if (event.type === 'left') people.delete(event.name)
    if (event.type === 'started') find('#floor').textContent = `${event.participant} has the floor.`
    if (event.type === 'finished') find('#floor').textContent = 'The floor is free.'
    find('#people').textContent = [...people].join(', ')
  })
}

async function followSlides(me) {
  let shown = -1
  for (const button of all('[data-turn]')) {
    button.onclick = () => {
      const number = Math.max(0, Math.min(SLIDES.length - 1, shown + Number(button.dataset.turn)))
      me.send('slides', { number, ...SLIDES[number] }, { echo: true }).catch(complain)
    }
  }
  for await (const { body } of me.receive('slides')) {
    shown = body.number
    find('#slide h2').textContent = body.title
    find('#slide p').textContent = body.text
  }
}

async function followQuestions(me) {
  find('#questions').replaceChildren()
  find('#asking').onsubmit = (event) => {
    event.preventDefault()
    me.send('questions', event.target.text.value, { echo: true }).then(() => event.target.reset(), complain)
  }
  for await (const { from, body } of me.receive('questions'))
    find('#questions').append(Object.assign(document.createElement('li'), { textContent: `${from}: ${body}` }))
}

async function listen(me, audio) {
  const heard = new Map()
  for await (const { from, body } of me.receive('audio')) {
    heard.set(from, (heard.get(from) ?? 0) + audio.play(body))
    find('#heard').textContent =
      `Heard ${[...heard].map(([name, seconds]) => `${name} for ${seconds.toFixed(1)} s`).join(', ')}`
  }
}

/** Waits for the floor, and sends the microphone's sound until it is given up or taken away. */
async function speak(me, audio, action) {
  const done = new AbortController()
  const offer = (title) => {
    for (const button of all('[data-action]')) button.disabled = title !== ''
    Object.assign(find('#yield'), { hidden: title === '', textContent: title, onclick: () => done.abort() })
  }
  async function hold({ signal }) {
    offer('Give up the floor')
    // A piece that is refused or lost is only a gap in the sound.
    const recording = audio.record((samples) => me.send('audio', samples).catch(() => undefined)).catch(complain)
    await untilAborted(AbortSignal.any([signal, done.signal]))
    void recording.then((stop) => stop?.())
    if (signal.aborted) complain(signal.reason.code === 'REVOKED' ? new Error('You were interrupted.') : signal.reason)
  }
  find('#problem').textContent = ''
  offer('Stop waiting')
  await me
    .action(action)
    .run(hold, { signal: done.signal })
    .catch((error) => done.signal.aborted || error.code === 'REVOKED' || complain(error))
  offer('')
}

async function attend(name, role) {
  const [audio, client] = await Promise.all([openAudio(), connect({ endpoints, ttl: '5s' })])
  try {
    const me = await client.enroll('classroom', { name, role })
    for (const button of all('[data-for]')) button.hidden = button.dataset.for !== role
    for (const button of all('[data-action]')) button.onclick = () => speak(me, audio, button.dataset.action)
    find('#problem').textContent = ''
    ;[find('#door').hidden, find('#room').hidden] = [true, false]
    followRoom(client)
    await Promise.all([followSlides(me), followQuestions(me), listen(me, audio)])
  } finally {
    ;[find('#door').hidden, find('#room').hidden] = [false, true]
    await client.close()
  }
}

find('#door').onsubmit = (event) => {
  event.preventDefault()
  const fields = new FormData(event.target)
  attend(fields.get('who'), fields.get('role')).catch(complain)
}
