export type { HitRecord } from './hit-counter.js';
export {
  type IncrementOptions,
  MAX_VALUE_KEY_BYTES,
  type SetValueOptions,
  SharedValues,
  type ValueOptions,
} from './shared-values.js';
