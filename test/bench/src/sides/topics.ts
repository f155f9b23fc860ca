import { times } from '../../../support/times.js';
import type { Handler, Payload } from './side.js';

export const TOPIC = 'bench.event';
export const SUBSCRIBERS = times(5, (index) => `subscriber-${index}`);
/** Of each subscriber. */
export const CONCURRENCY = 24;

/** One library's publish and subscribe. */
export interface TopicSide {
  subscribe(handler: Handler): Promise<void>;
  publisher(): Promise<(payload: Payload) => Promise<unknown>>;
}
