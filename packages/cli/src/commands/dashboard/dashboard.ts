import type { Command } from 'commander';
import { integer } from '@pg-queue/common';
import { withDatabase } from '../../connect.js';
import { wholeNumber } from '../../flags.js';
import type { Output } from '../../output/output.js';
import { serveLocally } from './local-server.js';

interface Flags {
  port?: number;
  readOnly?: boolean;
  redact?: true | string[];
}

export function addDashboardCommand(program: Command, output: Output): void {
  program
    .command('dashboard')
    .description('serve the dashboard on loopback, behind a token, until interrupted')
    .option('--port <number>', 'by default a free one', wholeNumber)
    .option('--read-only', 'refuse every change')
    .option('--redact [keys...]', "hide these keys of jobs' data, or with none all of it", addKeys)
    .action(async ({ port = 0, ...options }: Flags, command: Command) => {
      integer(0, 65_535)(port, '--port');
      // Only this command pays for the page.
      const { createDashboardHandler, dashboardSources, redactRule } =
        await import('@pg-queue/dashboard/standalone');
      redactRule(options.redact ?? false, '--redact');

      await withDatabase(command, async ({ database }) => {
        const logger = { error: (message: string): void => output.note(message) };
        const server = await serveLocally(port, (authorize) => {
          const handle = createDashboardHandler(dashboardSources(database), {
            ...options,
            authorize,
            logger,
          });
          return (request, response) => void handle(request, response);
        });
        const stopped = new Promise((resolve) =>
          process.once('SIGINT', resolve).once('SIGTERM', resolve),
        );
        output.data({ url: server.url }, [server.url]);
        output.note('Open that address. Its token is good until you stop this with Ctrl+C.');
        await stopped;
        server.close();
      });
    });
}

function addKeys(text: string, earlier: Flags['redact']): Flags['redact'] {
  // `--redact true` means what `redact: true` does, and no key narrows a bare `--redact`.
  return earlier === true || text === 'true' ? true : [...(earlier ?? []), text];
}
