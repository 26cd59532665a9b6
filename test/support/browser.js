import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'

const onPath = (name) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name))
const executablePath = process.env.CHROMIUM ?? ['chromium', 'chromium-browser'].flatMap(onPath).find(existsSync)

/** The options of a test that needs a browser. */
export const NEEDS_BROWSER = {
  skip: !executablePath && 'Chromium is not on the PATH; install it, or name it in CHROMIUM',
}

export async function launchBrowser(t, args = []) {
  const { chromium } = await import('playwright-core')
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic', ...args] })
  t.teardown(() => browser.close())
  return browser
}

/** The test fails if the page throws, or asks anything of a host other than loopback. */
export async function openPage(t, browser, url, options) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, locale: 'en-US', ...options })
  t.teardown(() => page.close())
  page.setDefaultTimeout(60_000)
  page.on('pageerror', (error) => t.fail(`the page threw ${error.stack}`))
  const checkHost = (asked) => {
    if (!/^(blob:)?\w+:\/\/(127\.0\.0\.1|localhost):/.test(asked.url())) t.fail(`the page asked for ${asked.url()}`)
  }
  page.on('request', checkHost).on('websocket', checkHost)
  page.on('dialog', (dialog) => void dialog.accept())
  await page.goto(url)
  return page
}

/**
 * Checks at desktop and at phone width that nothing on the page is off screen or squeezed. Only a graph may scroll
 * sideways. If SCREENSHOTS names a folder, a picture at each width is saved there.
 */
export async function checkLayout(t, page, name) {
  const before = page.viewportSize()
  for (const width of [1280, 390]) {
    await page.setViewportSize({ width, height: before.height })
    const faults = await page.locator('body').evaluate((body) =>
      [...body.querySelectorAll('a, button, input, dd, td > div')]
        .filter((element) => {
          const { left, right, width, height } = element.getBoundingClientRect()
          const isSqueezed = element.textContent.length > 30 && width < 90
          return height > 0 && (left < 0 || right > body.clientWidth || isSqueezed)
        })
        .map((element) => element.outerHTML.slice(0, 100)),
    )
    t.same(faults, [], `${name} fits ${width} pixels`)
    const folder = process.env.SCREENSHOTS
    if (folder) await page.screenshot({ path: join(folder, `${name}-${width}.png`), fullPage: true })
  }
  await page.setViewportSize(before)
}

export const buttonOf = (where, name) => where.getByRole('button', { name, exact: true })

/** Fills in the open dialog by the labels of its fields, submits it, and waits until it has closed. */
export async function answer(page, fields = {}) {
  const dialog = page.getByRole('dialog')
  for (const [label, text] of Object.entries(fields)) await dialog.getByLabel(label).fill(text)
  await dialog.locator('button.primary').press('Enter')
  await dialog.waitFor({ state: 'detached' })
}

export const rowOf = (page, table, text) =>
  page.getByRole('table', { name: table }).getByRole('row').filter({ hasText: text })
export const figureOf = (page, name) => page.getByRole('img', { name, exact: true })
