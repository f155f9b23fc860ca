import { isThenable, parseJson, record } from '@pg-queue/common';
import { JOB_RULES } from '../model/enqueue-options.js';
import type { BeforeEnqueue, NewJob } from '../model/hooks.js';
import type { EnqueueWrapper } from './enqueuer.js';
import type { Draft, JobDrafter } from './job-drafter.js';

/** Shows the app's `beforeEnqueue` each draft, and checks what it sets as a caller's options are. */
export function beforeEnqueueWrapper(hook: BeforeEnqueue, drafter: JobDrafter): EnqueueWrapper {
  return async (drafts, send, arePublished) => {
    for (const draft of drafts) {
      const job = newJobOf(draft, arePublished);
      const returned = hook(job);
      if (isThenable(returned)) await returned;
      const { group_key, meta, tags, ...others } = draft.options ?? {};
      const set = drafter.optionsOf(optionsOf(job), JOB_RULES, 'beforeEnqueue: job');
      // A job with no options at all is stored the quick way.
      if (set || group_key || meta || tags) draft.options = { ...others, ...set };
    }
    return send();
  };
}

/**
 * The group that the hook would give a job of this queue, here and now. There is no payload to show it,
 * so a hook that fails after reading one has still answered with the group that it had set by then.
 */
export async function groupFromHook(
  hook: BeforeEnqueue,
  queue: string,
  key: string,
): Promise<string | undefined> {
  let hasReadPayload = false;
  const job: NewJob = {
    queue,
    kind: undefined,
    topic: undefined,
    soughtKey: key,
    get payload() {
      hasReadPayload = true;
      return {};
    },
    group: undefined,
    meta: {},
    tags: [],
  };
  try {
    await hook(job);
  } catch (error) {
    if (!hasReadPayload) throw error;
  }
  return job.group;
}

function newJobOf({ queue, json, options }: Draft, isPublished: boolean): NewJob {
  let payload: unknown;
  return {
    queue,
    kind: options?.kind,
    topic: isPublished ? queue : undefined,
    get payload() {
      return (payload ??= parseJson(json));
    },
    group: options?.group_key,
    meta: { ...options?.meta },
    tags: [...(options?.tags ?? [])],
  };
}

function optionsOf({ group, meta, tags }: NewJob): object {
  const entries = Object.entries(record(meta ?? {}, 'beforeEnqueue: job.meta')).filter(
    ([, value]) => value !== undefined,
  );
  return {
    group,
    meta: entries.length > 0 ? Object.fromEntries(entries) : undefined,
    tags: tags?.length === 0 ? undefined : tags,
  };
}
