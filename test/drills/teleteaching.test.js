import t from 'tap'
import { launchBrowser, NEEDS_BROWSER, openPage } from '../support/browser.js'
import { spawnFor } from '../support/real.js'

const MICROPHONE = ['--use-fake-ui-for-media-stream', '--use-fake-device-for-media-stream']

t.test("teleteaching: slides, questions, the floor holder's audio and an interruption", NEEDS_BROWSER, async (t) => {
  const example = spawnFor(t, [process.execPath, 'examples/teleteaching/main.js'])
  const [browser, [, url]] = await Promise.all([launchBrowser(t, MICROPHONE), example.prints(/Open (\S+)/)])
  const press = (page, name) => page.getByRole('button', { name }).click()
  async function join(name, role) {
    const page = await openPage(t, browser, url)
    await page.getByLabel('Name').fill(name)
    await page.getByLabel('Role').selectOption(role)
    await press(page, 'Join')
    return page
  }
  const instructor = await join('instructor-1', 'instructor')
  await press(instructor, 'Next slide')
  await instructor.getByText('Petri nets').waitFor()
  const student = await join('student-1', 'student')
  await student.getByText('Petri nets').waitFor()
  await student.getByLabel('Your question').fill('<b>why</b>?')
  await press(student, 'Send')
  await instructor.getByText('student-1: <b>why</b>?').waitFor()

  await press(student, 'Raise my hand')
  await instructor.getByText(/Heard student-1 for/).waitFor()
  t.equal(await student.locator('#heard').innerText(), '', 'only the holder of the floor has been heard')
  await press(instructor, 'Interrupt')
  await student.getByText('You were interrupted.').waitFor()
  await student.getByText(/Heard instructor-1 for/).waitFor()
  await press(student, 'Raise my hand')
  t.equal(await student.getByRole('status').innerText(), 'instructor-1 has the floor.')
  await press(instructor, 'Give up the floor')
  await instructor.getByText('student-1 has the floor.').waitFor()
})
