/** What a job's handler is to do. `call` and `index` say which enqueue it came from. */
export interface Payload {
  call: string;
  index: number;
  /** Fail the first attempt, or fail for good. */
  fails?: 'once' | 'always';
  workMs?: number;
  /** Snooze until this time. */
  wakeAt?: number;
}

/** Written before an enqueue is sent. */
export interface CallEntry {
  type: 'call';
  call: string;
  queue: string;
  count: number;
  inTransaction: boolean;
  key?: string;
  group?: string;
}

/** What the enqueue returned. In a transaction, that is before the commit. */
export interface ReplyEntry {
  type: 'reply';
  call: string;
  ids: string[];
  /** Indexes of the jobs that were duplicates. */
  duplicates: number[];
}

/** What the producer believes at the end of the call. */
export interface VerdictEntry {
  type: 'verdict';
  call: string;
  outcome: 'committed' | 'absent' | 'unknown';
  error?: string;
}

/** Written before a handler does anything. The handler returns `run` as its result. */
export interface StartEntry {
  type: 'start';
  run: string;
  queue: string;
  id: string;
  attempt: number;
  call?: string;
  index?: number;
  group?: string;
  /** The first run of its batch. */
  batch?: string;
}

export interface EndEntry {
  type: 'end';
  run: string;
  /** `failed` is on purpose, and `broke` is any other error. */
  how: 'done' | 'failed' | 'snoozed' | 'aborted' | 'broke';
  error?: string;
}

/** A fact that one workload keeps for its own check. */
export interface NoteEntry {
  type: 'note';
  topic: string;
  subject: string;
  value?: unknown;
}

/** A fault that lasted from `from` until the entry's time. */
export interface FaultEntry {
  type: 'fault';
  kind: string;
  /** A process, or `'all'`. */
  victim: string;
  from: number;
  /** Whether it gives the queue the right to take the victim's jobs away. */
  dispossesses: boolean;
  /** Whether Postgres may have forgotten what was committed while it lasted. */
  losesCommits?: boolean;
}

export interface LogEntry {
  type: 'log';
  text: string;
}

export type Entry =
  CallEntry | ReplyEntry | VerdictEntry | StartEntry | EndEntry | NoteEntry | FaultEntry | LogEntry;

/** An entry as it is read back: with its time, and the process that wrote it. */
export type Stamped<E extends Entry = Entry> = E & { at: number; process: string };
