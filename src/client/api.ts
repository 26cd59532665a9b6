// Everything that the library exports besides `connect`. The Node and browser builds share this list.
export type { Duration } from '../base/duration.js'
export type { LimitChanges, Scope } from '../api/admin.js'
export type { QualityChanges } from '../api/channels.js'
export { type ErrorCode, PetrelError } from '../api/errors.js'
export type { GroupFile, GroupSettings, InstanceRole, Site } from '../api/groups.js'
export type { Limits } from '../api/limits.js'
export type { SessionEvent } from '../api/pictures.js'
export type { ParamChanges, Params, Protocol } from '../api/protocol.js'
export type { ActivityType, HistoryGap, HistoryPage, HistoryRecord, Outcome } from '../api/history.js'
export type { QuotaView } from '../api/quotas.js'
export type { OverlapPolicy } from '../api/schedules.js'
export type { ScheduleSummary, ScheduleView } from '../api/views/schedules.js'
export type { RunFilter, RunStatus, TaskState } from '../api/runs.js'
export type { MemberDetails, MembersView, TokenView } from '../api/views/cluster.js'
export type { ChannelView, GroupSummary, GroupView, ParkedMessage, Qualities } from '../api/views/messaging.js'
export type { ListLimitsOptions } from '../api/usage.js'
export type { LimitUsage } from '../api/views/usage.js'
export type {
  FairKeyView,
  HeldAction,
  HolderView,
  SessionCounts,
  SessionSummary,
  ProtocolChange,
  SessionUpdate,
  SessionView,
  WaitView,
} from '../api/views/sessions.js'
export type {
  Backlog,
  RunEvent,
  RunResult,
  RunSummary,
  ItemView,
  RunParent,
  RunView,
  TaskView,
  WorkflowSummary,
} from '../api/views/workflows.js'
export type { WorkflowFile } from '../api/workflow.js'
export type { AccessOptions } from './connection/access.js'
export type { Admin } from './admin.js'
export type { UpdateSessionOptions } from './sessions/update.js'
export type { Client, CreatedSession, CreateSessionOptions, ListWaitsOptions, Session } from './client.js'
export type { ConnectOptions } from './connect.js'
export type { Grant } from './sessions/grant.js'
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
export type { AcquireOptions, Action, Holdable, WaitOptions } from './sessions/holdable.js'
export type { ReceiveOptions, SendOptions } from './messaging/channels.js'
export type { PostOptions } from './messaging/outbox.js'
export { UnreadableMessageError } from './messaging/unreadable.js'
export type { ChannelMessage, Messages } from './messaging/channel-receiver.js'
export type { HistoryOptions } from './history.js'
export type { SessionList, SessionPage, SessionPageOptions } from './session-pages.js'
export type { QuotaOptions } from './quotas.js'
export type { ListSchedulesOptions, ScheduleOptions } from './workflows/schedules.js'
export type { SessionLimits } from './pages.js'
export type { Participant, ParticipantEvents } from './sessions/participant.js'
export type { Leader } from '../api/elections.js'
export type { Election, LeadOptions } from './election.js'
export type { ObserveOptions } from './leader-observer.js'
export type { Rate, RateOptions } from './sessions/rate.js'
export type { Barrier, LockOptions, RwLock, SemaphoreOptions } from './sessions/recipes.js'
export type { ClusterStatus } from './status.js'
export { coordinate, defineProtocol } from './sessions/typed.js'
export type { ActionOf, ChannelOf, Coordinated, CoordinateOptions, PlaceOf, RoleOf } from './sessions/typed.js'
export { NonRetryableError } from './workflows/handlers.js'
export type { DataObject, Handler, TaskContext, TransactionalHandler, WorkOptions } from './workflows/handlers.js'
export type { Claim, Incident, ReassignOptions, WorkItem } from './workflows/human-tasks.js'
export type { MigrateOptions } from './workflows/migration.js'
export type { MigratedRuns, Migration } from '../api/views/migrations.js'
export type { CancelOptions, ItemsOptions, Run, StartedRun } from './workflows/run.js'
export { defineWorkflow } from './workflows/typed.js'
export type { HandlersOf, InputOf, TaskOf } from './workflows/typed.js'
export type { SignalRunOptions } from './workflows/signals.js'
export type { Worker } from './workflows/worker.js'
export type {
  ListRunsOptions,
  PageOptions,
  RemoveRunsOptions,
  StartRunOptions,
  WatchWorklistOptions,
} from './workflows/workflows.js'
