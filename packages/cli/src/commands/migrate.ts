import { migrate, migrationScript, migrationSteps } from '@pg-queue/queue';
import type { Cli } from '../cli.js';

const STEP_SEPARATOR = '\n-- next step\n';

export function addMigrateCommand(cli: Cli): void {
  const { output } = cli;
  cli
    .command('migrate', 'install or upgrade the schema')
    .option('--print', 'write the SQL instead, without connecting')
    .option(
      '--print-steps',
      'write it as steps that do not block enqueues, to run in no transaction',
    )
    .action(async (flags: { print?: boolean; printSteps?: boolean }) => {
      const { schema } = cli;
      if (flags.print || flags.printSteps) {
        const sql = flags.printSteps
          ? migrationSteps(schema).join(STEP_SEPARATOR)
          : migrationScript(schema);
        // The script is ours and must stay exactly as it is, so it is not made safe line by line.
        if (cli.program.opts().json) output.data({ schema, sql }, []);
        else output.streams.stdout.write(sql);
        return;
      }
      const { database } = await cli.connect({ toMigrate: true });
      const ticker = setInterval(() => output.progress('Migrating, or waiting for a lock…'), 1000);
      const migrated = await migrate(database, { restoreEdited: true }).finally(() =>
        clearInterval(ticker),
      );
      const state = migrated ? 'is now up to date' : 'was already up to date';
      output.data({ schema, migrated }, [`The schema "${schema}" ${state}.`]);
    });
}
