// The entry point of a simulator thread. It runs each seed that it is sent, and posts the result back.
import { parentPort } from 'node:worker_threads'
import { runSeed } from './run.js'

parentPort?.on('message', (seed: number) => void runSeed(seed).then((result) => parentPort?.postMessage(result)))
