export { JOB_SUBSCRIPTIONS, JobSubscription } from './job-subscription.decorator.js';
export type { TopicSubscription } from './subscription.js';
export { defineTopic, type TopicDefinition, type TopicRef } from './topic-definition.js';
export { type PublishedJob, TopicsFeature } from './topics-feature.js';
