// Stand-ins for the objects that live in a driver, so that a scenario reads like a program that uses a client.

/** A scenario may start a command and await it later, or never, so a rejection must not count as unhandled. */
function awaitLater(promise) {
  promise.catch(() => undefined)
  return promise
}

class Remote {
  /** `fields` is the result of the command that made the object, and `id` is that command's id. */
  constructor(send, id, fields) {
    Object.assign(this, fields)
    this.send = (op, more) => awaitLater(send(op, { on: id, ...more }))
    this.make = (Kind, op, more) => make(Kind, send, op, { on: id, ...more })
  }
}

/** Sends a command that makes an object. The promise has `cancel`, which abandons the command. */
export function make(Kind, send, op, fields) {
  const command = send(op, fields)
  const made = command.then((result) => (op === 'try' && !result ? null : new Kind(send, command.id, result)))
  return Object.assign(awaitLater(made), { cancel: () => send('cancel', { on: command.id }) })
}

class Losable extends Remote {
  held = () => this.send('held')
  /** Resolves to the code of the loss. */
  lost = () => this.send('lost')
}

class Grant extends Losable {
  release = () => this.send('release')
  abort = () => this.send('abort')
  charge = (rate, cost) => this.send('charge', { rate, cost })
}

/** One call of a handler, which runs until the scenario lets it return or throw. */
class Invocation extends Losable {
  emit = (topic, body) => this.send('emit', { topic, body })
  saveProgress = (value) => this.send('saveProgress', { value })
  return = (value) => this.send('return', { value })
  throw = (message, final = false) => this.send('throw', { message, final })
}

/** A worker or a group instance. */
class Consumer extends Remote {
  next = () => this.make(Invocation, 'next')
  stop = () => this.send('stop')
}

class Run extends Remote {
  result = (options = {}) => this.send('result', options)
}

export class Client extends Remote {
  acquire = (target, options = {}) => this.make(Grant, 'acquire', { target, options })
  try = (target, options = {}) => this.make(Grant, 'try', { target, options })
  fire = (target, options = {}) => this.send('fire', { target, options })
  hold = (target, body) => this.send('hold', { target, body })
  leader = (election) => this.send('leader', { election })
  createSession = (session, protocol, params = {}) => this.send('createSession', { session, protocol, params })
  createGroup = (definition) => this.send('createGroup', { definition })
  publish = (topic, fields) => this.send('publish', { topic, ...fields })
  joinGroup = (group, initial) => this.make(Consumer, 'joinGroup', { group, initial })
  deployWorkflow = (definition) => this.send('deployWorkflow', { definition })
  startRun = (workflow, fields) => this.make(Run, 'startRun', { workflow, ...fields })
  signalRun = (run, signal, body, fields) => this.send('signalRun', { run, signal, body, ...fields })
  work = (workflow, tasks, concurrency = 4) => this.make(Consumer, 'work', { workflow, tasks, concurrency })
  close = () => this.send('close')
}
