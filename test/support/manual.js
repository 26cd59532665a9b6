import { readFileSync } from 'node:fs'

/** The shell commands in one section of a page, as one script. */
export function commandsIn(page, heading) {
  const section = readFileSync(page, 'utf8')
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`))
  const blocks = [...(section ?? '').matchAll(/^```sh\n(.*?)^```$/gms)].map(([, commands]) => commands)
  if (blocks.length === 0) throw new Error(`${page} has no commands under "${heading}"`)
  return blocks.join('')
}

/** The code of a page's blocks in one language, in order. */
export function codeIn(page, language = 'js') {
  const blocks = readFileSync(page, 'utf8').matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, 'gms'))
  return [...blocks].map(([, code]) => code)
}
