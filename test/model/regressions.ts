import type { Operation } from './operations.js';

/** Shrunk sequences that once failed, by what must hold. */
export const REGRESSIONS: Record<string, Operation[]> = {
  'a claim does not wait for the locked first job of an ordering key': [
    { do: 'enqueue', jobs: [{ name: 'a', orderingKey: 'k' }], hurry: true },
    { do: 'retry', job: 'a', open: 'rollback' },
    { do: 'enqueue', jobs: [{ name: 'b' }] },
  ],
  'a duplicate after a replacement in one call names the new job': [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x' }] },
    {
      do: 'enqueue',
      jobs: [
        { name: 'b', unique: 'x', replace: true },
        { name: 'c', unique: 'x' },
      ],
    },
  ],
  'a message to a job that is being deleted leaves no rows': [
    { do: 'enqueue', jobs: [{ name: 'a', delay: 1 }] },
    { do: 'delete', job: 'a', open: 'commit' },
    { do: 'send', job: 'a', message: 'm', unique: 'm' },
  ],
  'a job that replaces another keeps its place in its call': [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x' }] },
    {
      do: 'enqueue',
      jobs: [
        { name: 'b', unique: 'x', replace: true, orderingKey: 'k' },
        { name: 'c', orderingKey: 'k' },
      ],
    },
  ],
  'a message whose job is gone before a worker has room is no finding': [
    { do: 'enqueue', queue: 'q', jobs: [{ name: 'a' }, { name: 'b', unkept: true, delay: 2 }] },
    { do: 'send', job: 'b', message: 'm', open: 'commit' },
    { do: 'close' },
    { do: 'cancel', job: 'b' },
  ],
  'the cancel of a locked child reaches its own children while its worker is full': [
    { do: 'enqueue', jobs: [{ name: 'a' }] },
    {
      do: 'children',
      job: 'a',
      jobs: [
        { name: 'b', queue: 'q' },
        { name: 'c', queue: 'q' },
      ],
    },
    { do: 'children', job: 'b', jobs: [{ name: 'd', delay: 1 }] },
    { do: 'update', job: 'b', payload: 'new', open: 'commit' },
    { do: 'cancel', job: 'a' },
  ],
  'an update that waits for a retry finds the revived job': [
    { do: 'enqueue', jobs: [{ name: 'a', delay: 2 }] },
    { do: 'cancel', job: 'a' },
    { do: 'retry', job: 'a', open: 'commit' },
    { do: 'update', job: 'a', payload: 'new' },
  ],
  'a compensation waits for the children of a child that is not kept': [
    { do: 'enqueue', jobs: [{ name: 'a' }] },
    { do: 'children', job: 'a', jobs: [{ name: 'b', unkept: true }], compensate: true },
    { do: 'children', job: 'b', jobs: [{ name: 'c' }] },
    { do: 'cancel', job: 'a' },
  ],
  'a compensation waits for the children of a child that is cancelled in the same call': [
    { do: 'enqueue', jobs: [{ name: 'a' }] },
    { do: 'children', job: 'a', jobs: [{ name: 'b' }], compensate: true },
    { do: 'children', job: 'b', jobs: [{ name: 'c' }] },
    { do: 'children', job: 'c', jobs: [{ name: 'd', queue: 'q' }] },
    { do: 'cancelMany' },
  ],
  'a message that is received while its job is being replaced does not reach the new job': [
    { do: 'deliver', jobs: [{ name: 'a', unique: 'x' }], message: 'm' },
    { do: 'enqueue', jobs: [{ name: 'b', unique: 'x', replace: true }], open: 'commit' },
    { do: 'receive', job: 'a' },
    { do: 'complete', job: 'a' },
    { do: 'receive', job: 'b' },
  ],
  'the retry of a cancelled compensation runs only an undo that has not succeeded': [
    { do: 'enqueue', jobs: [{ name: 'a' }] },
    { do: 'reserve', job: 'a' },
    { do: 'die', job: 'a' },
    { do: 'cancel', job: 'undo a' },
    { do: 'fail', job: 'undo a' },
    { do: 'retry', job: 'undo a' },
    { do: 'cancel', job: 'undo a' },
    { do: 'complete', job: 'undo a' },
    { do: 'retry', job: 'undo a' },
  ],
  'a job that is gone when its message commits counts as one that received none': [
    { do: 'deliver', jobs: [{ name: 'a', unique: 'x', unkept: true }], message: 'm' },
    { do: 'deliver', jobs: [{ name: 'b', unique: 'x' }], message: 'n', open: 'commit' },
    { do: 'receive', job: 'a' },
    { do: 'complete', job: 'a' },
  ],
  'the death of a parent whose child is being retried holds up no other outcome': [
    { do: 'enqueue', jobs: [{ name: 'a' }] },
    { do: 'children', job: 'a', jobs: [{ name: 'b' }] },
    { do: 'die', job: 'b' },
    { do: 'reserve', job: 'a' },
    { do: 'retry', job: 'b', open: 'commit' },
    { do: 'die', job: 'a' },
  ],
  'a message outlasts a job that is not kept, while a transaction has taken its key': [
    { do: 'deliver', jobs: [{ name: 'a', unique: 'x', unkept: true }], message: 'm' },
    { do: 'cancel', job: 'a' },
    { do: 'deliver', jobs: [{ name: 'b', unique: 'x' }], message: 'n', open: 'commit' },
    { do: 'complete', job: 'a' },
    { do: 'close' },
    { do: 'receive', job: 'b' },
  ],
  'a replacement that a held key has dropped stays dropped at its commit': [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x', hold: 1 }] },
    { do: 'complete', job: 'a' },
    {
      do: 'enqueue',
      jobs: [{ name: 'b' }, { name: 'c', unique: 'x', replace: true }],
      open: 'commit',
    },
    { do: 'deliver', jobs: [{ name: 'd', unique: 'x' }], message: 'm' },
    { do: 'sleep', job: 'd' },
  ],
  "replacing a job that was retried by hand leaves another's hold on their key": [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x' }] },
    { do: 'die', job: 'a' },
    { do: 'enqueue', jobs: [{ name: 'b', unique: 'x', hold: 1 }] },
    { do: 'complete', job: 'b' },
    { do: 'retry', job: 'a' },
    { do: 'enqueue', jobs: [{ name: 'c', unique: 'x', orderingKey: 'k', replace: true }] },
    { do: 'complete', job: 'a' },
    { do: 'complete', job: 'c' },
    { do: 'enqueue', jobs: [{ name: 'd', unique: 'x' }] },
  ],
  'a duplicate is dropped before the commit that a replacement in its call waits for': [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x', delay: 1 }] },
    { do: 'cancel', job: 'a', open: 'commit' },
    {
      do: 'enqueue',
      jobs: [
        { name: 'b', unique: 'x' },
        { name: 'c', unique: 'x', replace: true },
      ],
    },
  ],
  'a run keeps the message that it was started with, and no job that replaces it gets that': [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x' }] },
    { do: 'receive', job: 'a' },
    { do: 'send', job: 'a', message: 'm' },
    { do: 'enqueue', jobs: [{ name: 'b', unique: 'x', replace: true }] },
    { do: 'complete', job: 'a' },
    { do: 'receive', job: 'b' },
  ],
  'a message that may make its job does not go to one that was replaced': [
    { do: 'enqueue', jobs: [{ name: 'a', unique: 'x' }] },
    { do: 'enqueue', jobs: [{ name: 'b', unique: 'x', replace: true }] },
    { do: 'cancel', job: 'b' },
    { do: 'delete', job: 'b' },
    { do: 'deliver', jobs: [{ name: 'c', unique: 'x' }], message: 'm' },
  ],
  'a parent that fails fast goes on once a locked, running child is cancelled': [
    { do: 'enqueue', jobs: [{ name: 'a' }] },
    { do: 'children', job: 'a', jobs: [{ name: 'b' }, { name: 'c' }], failFast: true },
    { do: 'retry', job: 'b', open: 'rollback' },
    { do: 'die', job: 'c' },
  ],
};
