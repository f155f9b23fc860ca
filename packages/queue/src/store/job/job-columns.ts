interface Column {
  /** Its type, if an enqueue sets it from the stored option of the same name. */
  given?: string;
  /** Its value for a new job, where that takes more than the option; see drafts_of. */
  drafted?: string;
  /**
   * What it means for the job's end when it is set. 'long' keeps the job off the short way out, and
   * 'hooks' also hands the job, with this column, to the features' `on_end` hooks.
   */
  atEnd?: 'long' | 'hooks';
}

/**
 * The columns that stay with a job, unchanged, as it moves from `job` to `ended_job` and back.
 * The SQL names them through the lists below, so a new one needs only a migration and a line here.
 */
const CARRIED: Record<string, Column> = {
  id: {},
  queue: {},
  group_key: {},
  priority: {},
  created_at: {},
  payload: {},
  errors: {},
  kind: { given: 'text' },
  max_attempts: { given: 'integer' },
  backoff: { given: 'jsonb' },
  meta: { given: 'jsonb' },
  ordering_key: { given: 'text' },
  deadline: {
    given: 'timestamptz',
    drafted: `coalesce(deadline, p_now + deadline_ms * interval '1 ms')`,
  },
  keep_ms: { given: 'bigint', atEnd: 'long' },
  tags: { given: 'text[]', atEnd: 'long' },
  hold_ms: { given: 'bigint', atEnd: 'long' },
  flow_id: { atEnd: 'hooks' },
  parent_id: { given: 'bigint', atEnd: 'hooks' },
  parent_step: { given: 'text', atEnd: 'hooks' },
  has_steps: { atEnd: 'hooks' },
  must_compensate: { atEnd: 'hooks' },
  compensates_id: { atEnd: 'hooks' },
};

function list(
  isWanted: (column: Column) => unknown,
  format = (name: string, _column: Column): string => name,
): string {
  return Object.entries(CARRIED)
    .filter(([, column]) => isWanted(column))
    .map(([name, column]) => format(name, column))
    .join(', ');
}

const isGiven = ({ given }: Column): boolean => given !== undefined;
const isForHooks = ({ atEnd }: Column): boolean => atEnd === 'hooks';

/** Placeholders for the SQL. */
export const JOB_COLUMNS = {
  carried_columns: list(() => true),
  plain_columns: list(({ atEnd }) => !atEnd),
  long_way_columns: list(({ atEnd }) => atEnd),
  given_columns: list(isGiven),
  drafted_columns: list(isGiven, (name, { drafted = name }) => drafted),
  given_definitions: list(isGiven, (name, { given }) => `${name} ${given}`),
  hook_columns: list(isForHooks),
  hook_members: list(isForHooks, (name) => `'${name}', ${name}`),
};
