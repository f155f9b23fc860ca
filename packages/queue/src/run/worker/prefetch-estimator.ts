/** A worker holds only the jobs that it expects to start within this time. */
const HORIZON_MS = 20;
const MOST_AHEAD = 5000;
const MOST_BYTES_AHEAD = 16 * 2 ** 20;
/** V8 frees a string of this size late if it has had to wait, so fewer are held, and fewer asked for at once. */
const LARGE = { from: 100_000, ahead: 4 * 2 ** 20, atOnce: 2 * 2 ** 20 };
/** After jobs have sat in the buffer the limit halves, down to the first. It grows by the second for each run. */
const LIMIT = { least: 500, growth: 0.01 };
const SMOOTHING = 0.05;

/**
 * How many jobs to claim ahead of free slots, judged from recent handler times. With slow handlers
 * that is none, so jobs stay available to other processes and an urgent job does not wait behind a
 * buffer.
 */
export class PrefetchEstimator {
  private runMs = 0;
  /** How many runs the estimate rests on. The more there are, the further ahead it may claim. */
  private runs = 0;
  /** Handlers' times do not show how long a process waits for a CPU that others share. */
  private limit = MOST_AHEAD;
  private bytesPerJob = 1;
  /** How long a handler keeps the thread before its first wait. */
  private startMs = 0;
  private starts = 0;

  constructor(
    private readonly concurrency: number,
    private readonly jobsPerRun: number,
  ) {}

  get ahead(): number {
    const runsAhead = Math.min(
      4 * this.runs,
      (this.concurrency * HORIZON_MS) / (this.runMs || 1e-6),
    );
    const jobs = Math.floor(runsAhead) * this.jobsPerRun;
    const fitting = (this.isLarge ? LARGE.ahead : MOST_BYTES_AHEAD) / this.bytesPerJob;
    return Math.floor(Math.min(jobs, this.limit, fitting));
  }

  /** Free slots do not help a handler that keeps the thread: its jobs start one after another. */
  get mostAtOnce(): number {
    const jobs = Math.ceil(HORIZON_MS / this.startMs) * this.jobsPerRun;
    const fitting = this.isLarge ? Math.floor(LARGE.atOnce / this.bytesPerJob) : Infinity;
    return Math.min(jobs, Math.max(fitting, this.jobsPerRun));
  }

  private get isLarge(): boolean {
    return this.bytesPerJob > LARGE.from;
  }

  started(ms: number): void {
    this.startMs += (ms - this.startMs) * Math.max(SMOOTHING, 1 / ++this.starts);
  }

  ran(ms: number): void {
    this.runs++;
    this.limit = Math.min(MOST_AHEAD, this.limit + LIMIT.growth);
    this.runMs += (ms - this.runMs) * Math.max(SMOOTHING, 1 / this.runs);
  }

  claimed(jobs: number, bytes: number): void {
    this.bytesPerJob = bytes / jobs;
  }

  /** Jobs sat in the buffer, so the estimate was wrong. */
  reset(): void {
    if (this.runs > 0) this.limit = Math.max(LIMIT.least, this.limit / 2);
    this.runs = 0;
  }
}
