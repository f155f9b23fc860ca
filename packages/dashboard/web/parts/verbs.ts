export const VERBS = {
  retry: { label: 'Retry', done: 'Retried', effect: 'Each gets fresh attempts.' },
  cancel: {
    label: 'Cancel',
    done: 'Cancelled',
    effect:
      'A cancelled job, even one that was dead, is removed for good once its keepFor has passed.',
  },
  delete: {
    label: 'Delete',
    done: 'Deleted',
    effect: 'This cannot be undone.',
  },
};

export type Verb = keyof typeof VERBS;

export function verbsFor(state: string): Verb[] {
  if (state === 'dead') return ['retry', 'cancel', 'delete'];
  if (['running', 'unfinished', 'held'].includes(state)) return ['cancel'];
  return state === 'completed' || state === 'cancelled' ? ['delete'] : ['cancel', 'delete'];
}

export const kindOf = (verb: Verb): 'danger' | undefined =>
  verb === 'delete' ? 'danger' : undefined;
