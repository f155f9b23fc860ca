import type { Command } from 'commander';
import { integer } from '../../../common/src/index.js';
import { serveLocally } from '../dashboard/local-server.js';
import { withDatabase } from '../database/connect.js';
import { wholeNumber } from '../input/flags.js';
import type { Output } from '../output/output.js';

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
    .option('--redact [keys...]', "hide these keys of jobs' data, or with none all of it")
    .action(async ({ port = 0, ...options }: Flags, command: Command) => {
      integer(0, 65_535)(port, '--port');
      // Only this command pays for the page. The dashboard's index would load Nest as well.
      const { createDashboardHandler } =
        await import('../../../dashboard/src/http/dashboard-handler.js');
      const { dashboardSources } = await import('../../../dashboard/src/api/sources.js');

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
