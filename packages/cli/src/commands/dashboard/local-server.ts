import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';

interface LocalServer {
  /** With the token. */
  url: string;
  close(): void;
}

type Authorize = (request: IncomingMessage) => boolean;

// A site can point its own name at loopback, but its requests still carry that name.
// Any port is fine, since a tunnel may change it.
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/**
 * Serves on loopback, for whoever has the URL. The token stays in the query string, which the page
 * keeps in its calls. A cookie would also go to every other port of this host.
 */
export async function serveLocally(
  port: number,
  createListener: (authorize: Authorize) => RequestListener,
): Promise<LocalServer> {
  const token = Buffer.from(randomBytes(24).toString('base64url'));
  const authorize: Authorize = ({ headers, url = '' }) => {
    const given = Buffer.from(new URLSearchParams(url.replace(/^[^?]*/, '')).get('token') ?? '');
    const hasToken = given.length === token.length && timingSafeEqual(given, token);
    return hasToken && LOOPBACK_HOST.test(headers.host ?? '');
  };

  const server = createServer(createListener(authorize));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token.toString()}`,
    close: () => server.close().closeAllConnections(),
  };
}
