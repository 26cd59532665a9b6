// Makes everything that the packages `petrel` and `petrel-client` ship besides the compiler's output.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { bundleDashboard, bundleForBrowsers } from './bundle/browser.js'
import { declarationsOf } from './bundle/declarations.js'
import { bundleExec } from './bundle/exec.js'
import { removeUnwanted, writeFolder } from './bundle/files.js'
import { bundleLibrary } from './bundle/library.js'

// The compiler leaves the output of a source file behind when that file is moved or deleted.
for (const folder of ['src', 'chaos']) {
  removeUnwanted(join('dist', folder), (name) => existsSync(join(folder, name.replace(/\.(js|d\.ts)$/, '.ts'))))
}

const entryPoint = async (input, name) => ({ ...(await bundleLibrary(input, name)), ...declarationsOf(input, name) })

const library = await entryPoint('dist/src/client/index.js', 'index')
const testKit = await entryPoint('dist/src/testing/index.js', 'testing')
const browser = await bundleForBrowsers()

writeFolder('dist/bundles/library', { ...library, ...testKit })
writeFolder('dist/bundles/exec', await bundleExec())
writeFolder('dist/browser', browser)
writeFolder('dist/dashboard', await bundleDashboard())
writeFolder('clients/js/dist', { ...library, 'browser.js': browser['petrel.js'] })
