import type { IncomingMessage } from 'node:http';

/**
 * Whether a call comes from the dashboard's own page, or from no browser at all. It does not rely
 * on CORS, which the app may have opened to everyone.
 */
export function isSameOrigin({ headers }: IncomingMessage): boolean {
  // A form or a link cannot set a header.
  if (headers['x-pg-queue'] === undefined) return false;
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site === 'same-origin';
  // Browsers leave that header out over plain HTTP. X-Forwarded-Host is no help: a script can set it.
  const { origin, host } = headers;
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host);
}
