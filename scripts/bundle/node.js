// What all the bundles for Node have in common. They are made from the compiler's output in dist/src.
import { readFileSync } from 'node:fs'
import { build } from 'rolldown'
import { builtInsWithoutImport } from './built-ins.js'

/** These keep `ws` from looking for its optional native add-ons. */
const NO_ADDONS = { 'process.env.WS_NO_BUFFER_UTIL': 'true', 'process.env.WS_NO_UTF_8_VALIDATE': 'true' }

/** Returns a comment with the licence of each package that has code in the chunk, as those licences ask. */
function licencesIn({ moduleIds }) {
  const folders = new Set(moduleIds.flatMap((id) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? []))
  const notices = [...folders].map((folder) => {
    return `/*! ${folder.split('/node_modules/').at(-1)}\n\n${readFileSync(`${folder}/LICENSE`, 'utf8')}*/`
  })
  return notices.join('\n')
}

/** One character beyond ASCII makes Node decode the whole file and keep it in two bytes a character, which is slower. */
const toAscii = (code) =>
  code.replace(/[\u0080-\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)

/** Returns one file, `name`, that holds the module `input` and everything that it imports. */
export async function bundleForNode(input, name, { format, minify = 'dce-only', inject, external = [], plugins = [] }) {
  const result = await build({
    input,
    platform: 'node',
    external,
    plugins: format === 'esm' ? [...plugins, builtInsWithoutImport] : plugins,
    transform: { define: NO_ADDONS, inject },
    onLog(level, log) {
      if (level === 'warn') throw new Error(`${name}: ${log.message}`)
    },
    write: false,
    output: {
      format,
      minify,
      entryFileNames: name,
      codeSplitting: false,
      comments: false,
      polyfillRequire: false,
      postFooter: licencesIn,
    },
  })
  return { [name]: toAscii(result.output[0].code) }
}
