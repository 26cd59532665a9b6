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

export const rowOf = (page, table, text) =>
  page.getByRole('table', { name: table }).getByRole('row').filter({ hasText: text })
export const figureOf = (page, name) => page.getByRole('img', { name, exact: true })
