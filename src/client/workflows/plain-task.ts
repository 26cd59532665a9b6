import { quote } from '../../api/errors.js'
import { type Handler, NonRetryableError, type TaskContext } from './handlers.js'
import { TaskManager } from './task-manager.js'

/** Its handler has had its effect by the time it returns, so a verdict leaves nothing to do. */
export class PlainTask extends TaskManager {
  protected perform(handler: Handler | undefined, taskContext: TaskContext): unknown {
    if (typeof handler === 'function') return handler(taskContext)
    throw new NonRetryableError(
      `${quote(taskContext.task)} is not declared transactional, so its handler must be a function`,
    )
  }

  protected conclude(): void {}
}
