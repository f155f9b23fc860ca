export type { ChildJob, ChildOutcome, ChildrenOptions } from '../children/children.js';
export {
  defineMessage,
  type Message,
  type MessageDefinition,
  type MessageInput,
  type MessageRef,
} from '../messages/message-definition.js';
export type { ReceiveOptions } from '../messages/message-receiver.js';
export type { MessageOptions } from './workflows-feature.js';
export { MessageSender, type OrEnqueue } from '../messages/message-sender.js';
export type { DeployOptions } from '../steps/journal-calls.js';
export type { Replayed, StepContext, StepOptions } from '../steps/steps.js';
export { acceptedJobs } from '../steps/seen-payloads.js';
export { addErrorClasses, StepFailedError } from '../steps/stored-error.js';
export type {
  Compensation,
  HistoryEntry,
  Hold,
  JobStep,
  JobWait,
  StepFailure,
  UnreadMessage,
} from './workflow-details.js';
