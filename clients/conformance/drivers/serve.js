// The driver's end of the line protocol, for the drivers that run on Node.
import { createInterface } from 'node:readline'

/**
 * Answers each line of stdin with the function in `commands` that its `op` names. That function gets the object that
 * `on` names, the command, and a function that stores an object under the command's id.
 */
export function serve(commands) {
  const objects = new Map()
  const answer = async (command) => {
    const { id, op, on } = command
    try {
      return { id, result: await commands[op](objects.get(on), command, (made) => void objects.set(id, made)) }
    } catch (error) {
      return { id, error: { code: error.code ?? 'DRIVER', message: error.code ? error.message : error.stack } }
    }
  }
  createInterface({ input: process.stdin })
    .on('line', async (line) => console.log(JSON.stringify(await answer(JSON.parse(line)))))
    .on('close', () => process.exit())
}

export const errorWith = (code, message = code) => Object.assign(new Error(message), { code })
