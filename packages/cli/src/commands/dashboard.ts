import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { integer } from '@pg-queue/common';
import type { Cli } from '../cli.js';
import { wholeNumber } from '../input.js';

interface Flags {
  port?: number;
  readOnly?: boolean;
  redact?: true | string[];
}

export function addDashboardCommand(cli: Cli): void {
  const { output } = cli;
  cli
    .command('dashboard', 'serve the dashboard on loopback, behind a token, until interrupted')
    .option('--port <number>', 'by default a free one', wholeNumber)
    .option('--read-only', 'refuse every change')
    .option('--redact [keys...]', "hide these keys of jobs' data, or with none all of it", addKeys)
    .action(async ({ port = 0, ...options }: Flags) => {
      integer(0, 65_535)(port, '--port');
      // Only this command pays for the page.
      const { createDashboardHandler, dashboardSources, redactRule } =
        await import('@pg-queue/dashboard/standalone');
      redactRule(options.redact ?? false, '--redact');

      const token = randomBytes(24).toString('base64url');
      const handle = createDashboardHandler(dashboardSources((await cli.connect()).database), {
        ...options,
        authorize: (request) => isAllowed(request, Buffer.from(token)),
        logger: { error: (message: string) => output.note(message) },
      });
      const server = createServer((request, response) => void handle(request, response));
      await once(server.listen(port, '127.0.0.1'), 'listening');
      const stopped = new Promise((resolve) =>
        process.once('SIGINT', resolve).once('SIGTERM', resolve),
      );
      const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`;
      output.data({ url }, [url]);
      output.note('Open that address. Its token is good until you stop this with Ctrl+C.');
      await stopped;
      server.close().closeAllConnections();
    });
}

function addKeys(text: string, earlier: Flags['redact']): Flags['redact'] {
  // `--redact true` means what `redact: true` does, and no key narrows a bare `--redact`.
  return earlier === true || text === 'true' ? true : [...(earlier ?? []), text];
}

// A site can point its own name at loopback, but its requests still carry that name.
// Any port is fine, since a tunnel may change it.
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/**
 * The token stays in the query string, which the page keeps in its calls. A cookie would also go to
 * every other port of this host.
 */
function isAllowed({ headers, url = '' }: IncomingMessage, token: Buffer): boolean {
  const given = Buffer.from(new URLSearchParams(url.replace(/^[^?]*/, '')).get('token') ?? '');
  const hasToken = given.length === token.length && timingSafeEqual(given, token);
  return hasToken && LOOPBACK_HOST.test(headers.host ?? '');
}
