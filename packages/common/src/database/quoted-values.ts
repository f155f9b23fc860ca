/** Postgres quotes a value that it cannot convert. Known by its words, since Prisma replaces the code. */
const UNREADABLE =
  /((?:invalid input (?:syntax|value) for [^:\n]{1,200}|malformed \w+ literal|field value out of range): )"[^]*"/;
const TOO_LARGE = /value "\s*[-+]?\d+\s*"(?= is out of range for type)/;

/**
 * An error's message without the statement's values, which Postgres and three libraries write into theirs.
 * Those are the app's data, and the message is stored with a job and logged. The reason for the failure stays.
 */
export function withoutQuotedValues(message: string, error: object): string {
  return withoutParameters(message, error)
    .replace(UNREADABLE, '$1[masked]')
    .replace(TOO_LARGE, 'value [masked]');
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
