/** From the first quoting mark to the last, of those that Postgres's translations use. A value may hold more. */
const QUOTED = /["«»][^]*["«»]/;
/** In English the value can be told from a type's name, and found in an error that only repeats the words. */
const UNREADABLE =
  /((?:invalid input (?:syntax|value) for [^:\n]{1,200}|malformed \w+ literal|field value out of range): )"[^]*"/;
const TOO_LARGE = /value "\s*[-+]?\d+\s*"(?= is out of range for type)/;

/** An error of pg's, or one that holds it: Prisma's in `meta`, and any in `cause`. */
interface Reported {
  code?: unknown;
  message?: unknown;
  originalCode?: unknown;
  originalMessage?: unknown;
  routine?: unknown;
  meta?: { driverAdapterError?: Reported };
  original?: Reported;
  cause?: Reported;
}

/**
 * An error's message without the statement's values, which Postgres and three libraries write into theirs.
 * Those are the app's data, and the message is stored with a job and logged. The reason for the failure stays.
 */
export function withoutQuotedValues(message: string, error: object): string {
  const text = withoutParameters(message, error);
  const masked = text.replace(UNREADABLE, '$1[masked]').replace(TOO_LARGE, 'value [masked]');
  const quoted = masked === text && QUOTED.exec(complaintAboutValue(error) ?? '');
  return quoted ? text.replaceAll(quoted[0], '[masked]') : masked;
}

/** Postgres's own message, if that is about a value. The SQLSTATE says so in any language. */
function complaintAboutValue(error: Reported | undefined, depth = 0): string | undefined {
  if (!error || depth > 5) return undefined;
  const { originalCode: state = error.code, originalMessage: text = error.message } = error;
  if (typeof state !== 'string' || !/^22[\dA-Z]{3}$/.test(state)) {
    return complaintAboutValue(
      error.meta?.driverAdapterError ?? error.original ?? error.cause,
      depth + 1,
    );
  }
  // A RAISE has its author's words, and ours use 22023. The other two quote the names of encodings.
  const isRaised = error.routine ? error.routine === 'exec_stmt_raise' : state === '22023';
  if (isRaised || state === '22021' || state === '22P05') return undefined;
  return withoutParameters(String(text), error);
}

function withoutParameters(message: string, error: object): string {
  // Prisma prints a call's arguments between its first line and the reason.
  if ((error as Partial<Error>).name === 'PrismaClientValidationError') {
    const lines = message.trim().split('\n');
    return lines.length > 1 ? `${lines[0]} ${lines.at(-1)}` : message;
  }
  // Knex, and so MikroORM, put the statement before Postgres's message, and MikroORM the row after it.
  if ('severity' in error && /^\s*(select|insert|update|delete|merge|with|call)\s/i.test(message)) {
    return message.split('\n - ')[0]!.split(' - ').at(-1)!;
  }
  // Drizzle lists them after the statement, and has the reason in its cause.
  const query = message.indexOf('Failed query: ');
  const values = query < 0 ? -1 : message.indexOf('\nparams: ', query);
  return values < 0 ? message : message.slice(0, values);
}
