// All that the library exports beside `connect`, in Node and in a browser alike.
export type { Duration } from '../base/duration.js'
export type { LimitChanges, MemberDetails, MembersView, Scope, TokenView } from '../wire/admin.js'
export type { ChannelView, Qualities, QualityChanges } from '../wire/channels.js'
export { type ErrorCode, PetrelError } from '../wire/errors.js'
export type {
  GroupFile,
  GroupSettings,
  GroupSummary,
  GroupView,
  InstanceRole,
  ParkedMessage,
  Site,
} from '../wire/groups.js'
export type { Limits } from '../wire/limits.js'
export type { ParamChanges, Params, Protocol } from '../wire/protocol.js'
export type { Backlog, RunEvent, RunResult, RunStatus, RunSummary, RunView, TaskState } from '../wire/runs.js'
export type { TaskView, WorkflowSummary } from '../wire/runs.js'
export type { HeldAction, HolderView, SessionCounts, SessionEvent, SessionSummary } from '../wire/views.js'
export type { SessionView, WaitView } from '../wire/views.js'
export type { WorkflowFile } from '../wire/workflow.js'
export type { AccessOptions } from './access.js'
export type { Admin } from './admin.js'
export type { Client, ConnectOptions, CreateSessionOptions, ListWaitsOptions, Session } from './client.js'
export type { Grant } from './grant.js'
export type { CreateGroupOptions } from './groups/groups.js'
export type { GroupInstance } from './groups/instance.js'
export type {
  EmitOptions,
  GroupMessage,
  HandlerContext,
  JoinOptions,
  Promotion,
  PublishOptions,
} from './groups/options.js'
export type { AcquireOptions, Action, Holdable, WaitOptions } from './holdable.js'
export type { ReceiveOptions, SendOptions } from './mail/channels.js'
export type { PostOptions } from './mail/outbox.js'
export { UnreadableMessageError } from './mail/unreadable.js'
export type { ChannelMessage, Messages } from './mail/reception.js'
export type { SessionLimits } from './pages.js'
export type { Participant, ParticipantEvents } from './participant.js'
export type { Election, LeadOptions } from './election.js'
export type { Barrier, RwLock, SemaphoreOptions } from './recipes.js'
export type { ClusterStatus } from './status.js'
export { coordinate, defineProtocol } from './typed.js'
export type { ActionOf, ChannelOf, Coordinated, CoordinateOptions, PlaceOf, RoleOf } from './typed.js'
export { NonRetryableError } from './workflows/handlers.js'
export type { DataObject, Handler, TaskContext, TransactionalHandler, WorkOptions } from './workflows/handlers.js'
export type { Claim, Incident, WorkItem } from './workflows/people.js'
export type { CancelOptions, Run } from './workflows/run.js'
export type { Worker } from './workflows/worker.js'
export type {
  ListRunsOptions,
  PageOptions,
  RemoveRunsOptions,
  StartRunOptions,
  WatchWorklistOptions,
} from './workflows/workflows.js'
