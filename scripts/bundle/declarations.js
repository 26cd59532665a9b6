// Gathers the type declarations of an entry point into a folder `types`, so that they need no other package.
// They are CommonJS there, because both kinds of module can import that.
import { readFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { COMMONJS_MANIFEST } from './files.js'

const ZOD = 'node_modules/zod'

/**
 * TypeScript takes two classes with private members for different types, even if their declarations are the same. A
 * client from `petrel/testing` could then not be passed to code that is written for `petrel-client`.
 */
const PRIVATE_MEMBER = /^ +(#private|private (?!constructor).*);\n/gm

/** No type of ours needs Zod's translations, and their declarations compile only with `esModuleInterop`. */
const ZOD_LOCALES = /^export \* as locales .*\n/m

/** Matches the module that a declaration file names in an import, an export or an `import()` type. */
const SPECIFIER = /(?<=^(?:(?:import|export|\}).* from|import) ['"]|import\(")[^'"]+/gm

const placeOf = (file) =>
  file.startsWith(ZOD) ? join('types/zod', relative(ZOD, file)) : join('types', relative('dist/src', file))

function gather(file, files) {
  const place = placeOf(file)
  if (place in files) return
  let text = (files[place] = readFileSync(file, 'utf8').replace(ZOD_LOCALES, ''))
  for (const specifier of new Set(text.match(SPECIFIER))) {
    if (specifier === 'zod') {
      text = text.replaceAll(/(['"])zod\1/g, `'${relative(dirname(place), 'types/zod/index.cjs')}'`)
      gather(`${ZOD}/index.d.cts`, files)
    } else if (specifier.startsWith('.')) gather(join(dirname(file), specifier.replace(/\.(c?)js$/, '.d.$1ts')), files)
    else throw new Error(`${file} imports "${specifier}", whose types a user may not have`)
  }
  files[place] = text.replace(PRIVATE_MEMBER, '')
}

/** Returns NAME.d.mts and NAME.d.cts, and everything that they import. `input` is a compiled module in dist/src. */
export function declarationsOf(input, name) {
  const entry = `export * from './${placeOf(input)}'\n`
  const files = { [`${name}.d.mts`]: entry, [`${name}.d.cts`]: entry, 'types/package.json': COMMONJS_MANIFEST }
  gather(input.replace(/\.js$/, '.d.ts'), files)
  return files
}
