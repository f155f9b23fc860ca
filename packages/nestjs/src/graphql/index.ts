export { PgPubSub, type PgPubSubOptions } from './pg-pub-sub.js';
