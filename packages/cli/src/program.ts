import { Command, CommanderError, Option } from 'commander';
import { DEFAULT_SCHEMA } from '@pg-queue/queue';
import { Cli } from './cli.js';
import { addChangeCommands } from './commands/change-jobs.js';
import { addDashboardCommand } from './commands/dashboard.js';
import { addDoctorCommand } from './commands/doctor.js';
import { addEnqueueCommand } from './commands/enqueue/enqueue.js';
import { addMigrateCommand } from './commands/migrate.js';
import { addQueueCommands } from './commands/queues.js';
import { addScheduleCommands } from './commands/schedules.js';
import { addSendToCommand } from './commands/send-to.js';
import { addJobCommands } from './commands/show-jobs.js';
import { EXIT, exitCodeFor } from './input.js';
import { Output, type Streams } from './output/output.js';

const EXIT_HELP = `
Exit codes:
  0    done
  ${EXIT.failed}    failed: the database is away, or a job is unknown or in the wrong state
  ${EXIT.badInput}    bad arguments or input; nothing was changed
  ${EXIT.unhealthy}    doctor found something critical
  ${EXIT.interrupted}  interrupted`;

/** Runs one command line, and resolves to its exit code. */
export async function run(args: readonly string[], streams: Streams): Promise<number> {
  const program = new Command('pg-queue');
  const output = new Output(streams, () => program.opts().json === true);
  program
    .description('Look into the queues of nestjs-pg-queue, and mend them.')
    .addOption(
      new Option(
        '--url <url>',
        'the database, as postgres://…; without it, PGHOST and the like',
      ).env('DATABASE_URL'),
    )
    .option('--schema <name>', 'where the tables live', DEFAULT_SCHEMA)
    .option('--json', 'print data as JSON')
    .addHelpText('after', EXIT_HELP)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => streams.stdout.write(text),
      writeErr: (text) => streams.stderr.write(text),
      outputError: (text) => output.note(...text.trimEnd().split('\n')),
    })
    .exitOverride();

  const cli = new Cli(program, output);
  addMigrateCommand(cli);
  addQueueCommands(cli);
  addJobCommands(cli);
  addEnqueueCommand(cli);
  addSendToCommand(cli);
  addChangeCommands(cli);
  addScheduleCommands(cli);
  addDoctorCommand(cli);
  addDashboardCommand(cli);

  try {
    await program.parseAsync(args, { from: 'user' });
    return output.exitCode;
  } catch (error) {
    // Commander has printed its own errors.
    if (!(error instanceof CommanderError)) output.error(error);
    return exitCodeFor(error);
  } finally {
    cli.close();
  }
}
