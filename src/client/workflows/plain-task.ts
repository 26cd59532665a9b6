import { quote } from '../../api/errors.js'
import { type Handler, NonRetryableError, type TaskContext } from './handlers.js'
import { TaskManager } from './task-manager.js'

/**
 * An attempt at an ordinary task. The handler has had its effect when it returns, so the cluster's verdict needs no
 * action.
 */
export class PlainTask extends TaskManager {
  protected perform(handler: Handler | undefined, taskContext: TaskContext): unknown {
    if (typeof handler === 'function') return handler(taskContext)
    throw new NonRetryableError(
      `${quote(taskContext.task)} is not declared transactional, so its handler must be a function`,
    )
  }

  protected conclude(): void {}
}
