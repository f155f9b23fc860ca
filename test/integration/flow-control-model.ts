export interface ModelOptions {
  group?: string;
  orderingKey?: string;
  unique?: string;
  debounce?: { key: string };
  throttle?: { key: string };
}

export interface ModelJob extends ModelOptions {
  id: string;
  payload: unknown;
  state: 'waiting' | 'running' | 'completed' | 'dead' | 'cancelled';
  attempt: number;
  hasStarted: boolean;
}

/** What the guides say of one queue, with no time in it: windows never end, and waits are zero. */
export class QueueModel {
  /** In the order of enqueueing. */
  readonly jobs: ModelJob[] = [];
  /** Groups, and `undefined` for the queue. */
  readonly paused = new Set<string | undefined>();
  globalConcurrency = Infinity;
  groupConcurrency = Infinity;
  startsPerGroup = Infinity;
  private readonly starts: (string | undefined)[] = [];

  /** `id` is the one to use if the job is new. */
  enqueue(id: string, payload: unknown, options: ModelOptions): { id: string; duplicate: boolean } {
    const { group, unique, debounce, throttle } = options;
    const holder = this.jobs.find(
      (job) =>
        job.group === group &&
        ((unique && job.unique === unique && isLive(job)) ||
          (debounce && job.debounce?.key === debounce.key && isLive(job) && !job.hasStarted) ||
          (throttle && job.throttle?.key === throttle.key)),
    );
    if (!holder) {
      this.jobs.push({ ...options, id, payload, state: 'waiting', attempt: 0, hasStarted: false });
    } else if (debounce) holder.payload = payload;
    return { id: holder?.id ?? id, duplicate: holder !== undefined };
  }

  mayStart(job: ModelJob): boolean {
    const { group, orderingKey } = job;
    const running = this.jobs.filter((other) => other.state === 'running');
    const head = this.jobs.find(
      (other) => isLive(other) && other.group === group && other.orderingKey === orderingKey,
    );
    const groupHasRoom =
      running.filter((other) => other.group === group).length < this.groupConcurrency &&
      this.starts.filter((other) => other === group).length < this.startsPerGroup;
    return (
      job.state === 'waiting' &&
      !this.paused.has(undefined) &&
      !this.paused.has(group) &&
      running.length < this.globalConcurrency &&
      (group === undefined || groupHasRoom) &&
      (orderingKey === undefined || head === job)
    );
  }

  start(job: ModelJob): void {
    Object.assign(job, { state: 'running', attempt: job.attempt + 1, hasStarted: true });
    this.starts.push(job.group);
  }
}

export function isLive(job: ModelJob): boolean {
  return job.state === 'waiting' || job.state === 'running';
}
