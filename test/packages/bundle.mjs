// Bundles and minifies a program with each bundler in each format: node bundle.mjs PROGRAM FOLDER. Any warning is fatal.
import { promisify } from 'node:util'
import { build } from 'esbuild'
import webpack from 'webpack'

const [entry, folder, target = 'node'] = process.argv.slice(2)
const FORMATS = target === 'node' ? { esm: 'mjs', cjs: 'cjs' } : { esm: 'mjs' }

for (const [format, extension] of Object.entries(FORMATS)) {
  const outfile = `${folder}/esbuild.${extension}`
  const options = { entryPoints: [entry], outfile, format, platform: target, bundle: true, minify: true }
  if ((await build(options)).warnings.length > 0) process.exitCode = 1

  const stats = await promisify(webpack)({
    mode: 'production',
    target: target === 'node' ? 'node20' : 'web',
    entry,
    performance: false,
    experiments: { outputModule: format === 'esm' },
    output: { path: folder, filename: `webpack.${extension}`, module: format === 'esm' },
  })
  if (stats.hasErrors() || stats.hasWarnings()) throw new Error(stats.toString('errors-warnings'))
}
