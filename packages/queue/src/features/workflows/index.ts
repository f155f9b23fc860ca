export type { ChildJob, ChildOutcome } from '../children/children.js';
export {
  defineMessage,
  type Message,
  type MessageDefinition,
  type MessageInput,
  type MessageRef,
} from '../messages/message-definition.js';
export type { ReceiveOptions } from '../messages/message-receiver.js';
export { MessageSender } from '../messages/message-sender.js';
export { StepFailedError } from '../steps/step-failed-error.js';
export type { StepOptions } from '../steps/step-options.js';
export type { Compensation, JobWait, StepFailure, UnreadMessage } from './workflow-details.js';
export { WorkflowsFeature } from './workflows-feature.js';
