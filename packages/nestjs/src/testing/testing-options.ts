import { flag, invalidOption, moduleName, parseOptions, record, type Rule } from '@pg-queue/common';

/** The options of `PgQueueTestingModule`. It works with none. */
export interface PgQueueTestingOptions {
  /** Runs the real engine on the app's `DataSource`, in a schema that closing the app drops. */
  database?: boolean;
  /** Without a database, what `job.completeWith` and transactional steps get as their manager. */
  manager?: object;
  /** The modules to provide even if the test imports no `PgQueueModule` for them. Default `['default']`. */
  modules?: readonly string[];
}

const modules: Rule<string[]> = (value, name) => {
  if (!Array.isArray(value)) throw invalidOption(name, 'a list of names', value);
  return value.map((item) => moduleName(item, name));
};

export function testingOptions(options: unknown): PgQueueTestingOptions {
  const rules = { database: flag, manager: record, modules };
  const parsed = parseOptions(options, rules, 'PgQueueTestingModule');
  if (parsed.database && parsed.manager) {
    throw invalidOption('PgQueueTestingModule.manager', 'left out with a database', parsed.manager);
  }
  return parsed;
}
