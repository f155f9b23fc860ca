/** The floors of the engine, from the top. Each may use only those after it, in TypeScript and in SQL. */
export const FLOORS = [
  'testing/',
  '(engine|index)\\.ts$',
  'operate/',
  'features/',
  'run/',
  'enqueue/',
  'states/',
  'store/',
  'model/',
];
