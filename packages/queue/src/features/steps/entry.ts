/** The job's method that an entry belongs to. A note is the engine's own, and no call asks for it. */
export type EntryKind = 'step' | 'sleep' | 'receive' | 'children' | 'note';

/** What a step or a wait came to. */
export interface Answer {
  /** The JSON of its value. */
  result?: string | null;
  /** The name of the message that a receive got. */
  message?: string | null;
  /** `result` is plain JSON that no schema has seen. Otherwise it is rich JSON, and final. */
  isRaw?: boolean;
  /** It is bad news, such as a timeout, and nothing has begun since. A retry by hand looks again. */
  isProvisional?: boolean;
}

/** One row of a job's journal. Times are epoch milliseconds on the database's clock. */
export interface Entry extends Answer {
  name: string;
  kind: EntryKind;
  /** `open` has begun and has no answer. `lost` is the same, but has lost a race, so nothing waits for it. */
  state: 'open' | 'lost' | 'done' | 'failed';
  /** Its place in the order of telling. */
  position?: number;
  /** A replay need not make its call. */
  isOptional?: boolean;
  /** How far into its run it was called, if the handler was awaiting something plain until then. */
  lagMs?: number;
  /** The JSON of its last error. */
  error?: string | null;
  /** How many attempts at it have failed. */
  failures?: number;
  /** The end of a sleep, of a receive's timeout or of a step's backoff. */
  dueAt?: number;
  /** The messages that an open receive waits for. */
  names?: string[];
  compensation?: 'pending' | 'done';
  /** The name that its idempotency key is made from, if not its own. So the key outlasts every new name. */
  keyName?: string;
  savedAt?: number;
  /** When what there is to undo began, if that is not the work whose result was saved last. */
  begunAt?: number;
}

/** The name of the note that is open while a job is held. */
export const HOLD = '\x1fhold';

export type Place = Pick<Entry, 'position' | 'isOptional'>;

export const isSettled = ({ state }: Entry): boolean => state === 'done' || state === 'failed';

/** Whether it is from before the journal. Of a receive, that cannot be told. */
export const isOld = ({ isRaw, kind }: Entry): boolean => isRaw === true && kind !== 'receive';

/** What a change says beside its entry. */
export interface Remarks {
  /** Only its standing has changed, so its stored result and time stay. */
  isMoved?: boolean;
  /** It says what there is to undo, so it is stored even if the job has been cancelled. */
  outlastsCancel?: boolean;
  /** The id of the unread message that it consumes. */
  takes?: string;
}

/** An entry to store in place of any with its name. */
export type Change = Entry & Remarks;

/** Every copy has the same members in the same order, which makes all code that reads them much quicker. */
// prettier-ignore
export function copyOf(
  { name, kind, state, position, isOptional, lagMs, result, message, isRaw, isProvisional, error, failures, dueAt,
    names, compensation, keyName }: Entry,
  { isMoved, outlastsCancel, takes }: Remarks = {},
): Change {
  return {
    name, kind, state, position, isOptional, lagMs, result: isMoved ? undefined : result, message, isRaw,
    isProvisional, error, failures, dueAt, names, compensation, keyName, isMoved, outlastsCancel, takes,
  };
}

/** Where one job's journal is kept. */
export interface JournalStore {
  load(): Promise<Entry[]>;
  /** Stores all or none, and may be repeated. */
  append(changes: Change[]): Promise<void>;
}
