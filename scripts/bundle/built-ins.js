import { isBuiltin } from 'node:module'

/** The id of a generated module, such as the bundler's helpers or one of this plugin's, starts with this character. */
const GENERATED = '\0'
const PREFIX = `${GENERATED}built-in:`

/**
 * A plugin that makes an ES module get Node's own modules from `process.getBuiltinModule`. An ES module has no `require`
 * for `ws` to call. An `import` would read every export, and so load whatever Node has put off until its first use.
 */
export const builtInsWithoutImport = {
  name: 'built-ins-without-import',
  resolveId: (specifier, importer) =>
    isBuiltin(specifier) && !importer.startsWith(GENERATED) ? PREFIX + specifier.replace(/^node:/, '') : null,
  load: (id) =>
    id.startsWith(PREFIX) ? `module.exports = process.getBuiltinModule('node:${id.slice(PREFIX.length)}')` : null,
}
