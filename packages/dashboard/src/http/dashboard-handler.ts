import type { IncomingMessage, ServerResponse } from 'node:http';
import { callback, flag, type Logger, messageOf, shape, unchecked } from '@pg-queue/common';
import { createReads, type Input } from '../api/reads.js';
import { Filters } from '../api/selection.js';
import type { DashboardSources } from '../api/sources.js';
import { createWrites } from '../api/writes.js';
import { type Redact, Redactor, redactRule } from '../redaction/redactor.js';
import { renderPage, SECURITY_HEADERS } from './page.js';
import { ReadCache } from './read-cache.js';
import { bodyOf, DENIED, inputOf, Refusal, refusalFor } from './request.js';

/** Options of `createDashboardHandler`. */
export interface DashboardHandlerOptions {
  /** Asked on every request. Only `true` lets it in. */
  authorize: (request: IncomingMessage) => boolean | Promise<boolean>;
  /** Refuses every change. Default false. */
  readOnly?: boolean;
  /** What to hide of jobs' data. Default nothing. */
  redact?: Redact;
  /** Gets unexpected errors. Default `console`. */
  logger?: Pick<Logger, 'error'>;
}

/** Answers one request. It never rejects. */
export type DashboardHandler = (
  request: IncomingMessage,
  response: ServerResponse,
) => Promise<void>;

export const HANDLER_RULES = {
  authorize: callback<DashboardHandlerOptions['authorize']>(),
  readOnly: flag,
  redact: redactRule,
};

/** What a viewer is about to agree to is never taken from the cache. */
const UNCACHED = ['count', 'effects', 'obstacle', 'messageSchema'];

const optionsShape = shape({ ...HANDLER_RULES, logger: unchecked }, ['authorize']);

/**
 * The dashboard as a plain Node request handler. It has one address, whichever it is given. The page
 * calls that address, its query string kept, with `call` added: GET reads, POST writes.
 */
export function createDashboardHandler(
  sources: DashboardSources,
  options: DashboardHandlerOptions,
): DashboardHandler {
  const { authorize, readOnly = false, redact } = optionsShape(options, 'createDashboardHandler');
  const { logger = console } = options;
  const redactor = new Redactor(redact);
  const page = renderPage({ readOnly, redacted: redactor.isActive });
  const filters = new Filters(sources.admin, redactor);
  const reads = new Map(Object.entries(createReads(sources, redactor, filters)));
  const writes = new Map(Object.entries(createWrites(sources, redactor, filters)));
  const cache = new ReadCache();

  /** Answers in lines of JSON, so that a long action shows progress and ends when its viewer leaves. */
  async function write(name: string, input: Input, response: ServerResponse): Promise<string> {
    const left = new AbortController();
    response.once('close', () => left.abort());
    const onProgress = (changed: number): void => {
      cache.clear();
      response.write(`${JSON.stringify({ changed })}\n`);
    };
    try {
      const done = await named(writes, name)(input, { onProgress, signal: left.signal });
      return JSON.stringify({ done: done ?? true });
    } finally {
      cache.clear();
    }
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<string> {
    const query = new URLSearchParams(request.url?.replace(/^[^?]*/, ''));
    const name = query.get('call');
    const isRead = request.method === 'GET' || request.method === 'HEAD';
    if (!isRead && request.method !== 'POST') throw new Refusal(405, 'Use GET or POST.');
    if (isRead && name === null) {
      response.setHeader('content-type', 'text/html; charset=utf-8');
      return page;
    }
    if (!isSameOrigin(request)) {
      throw new Refusal(403, 'Only the dashboard’s own page may call it. A proxy must keep Host.');
    }
    const input = inputOf(request, query);
    if (!isRead) {
      if (readOnly) throw new Refusal(403, 'This dashboard is read-only.');
      const json = await bodyOf(request, sources.maxPayloadBytes);
      return write(name ?? '', json ? { ...input, json } : input, response);
    }
    const read = named(reads, name ?? '');
    if (UNCACHED.includes(name ?? '')) return JSON.stringify(await read(input));
    // A viewer who asks for a refresh is answered afresh.
    const key = JSON.stringify([name, input]);
    if (request.headers['x-pg-queue'] === 'fresh') cache.expire(key);
    return cache.get(key, () => read(input));
  }

  return async (request, response) => {
    try {
      const headers = { ...SECURITY_HEADERS, 'content-type': 'application/json; charset=utf-8' };
      for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
      if ((await authorize(request)) !== true) return denyAccess(response);
      const body = await answer(request, response);
      // The page tells times by this clock, since the viewer's may be wrong.
      if (!response.headersSent) response.setHeader('x-pg-queue-now', Date.now());
      response.end(body);
    } catch (error) {
      const refusal = refusalFor(error);
      if (!refusal) logger.error(`A dashboard request failed: ${messageOf(error)}`);
      if (!response.headersSent) response.statusCode = refusal?.status ?? 500;
      response.end(JSON.stringify({ error: refusal?.message ?? 'That failed. The log says why.' }));
    }
  };
}

/** A browser that asks for the page gets text, and the page's own calls get JSON. */
export function denyAccess(response: ServerResponse): void {
  const isCall = response.req.headers['x-pg-queue'] !== undefined;
  const type = `${isCall ? 'application/json' : 'text/plain'}; charset=utf-8`;
  response.writeHead(403, { ...SECURITY_HEADERS, 'content-type': type });
  response.end(
    isCall ? JSON.stringify({ error: 'Access is denied. Reload the page to sign in.' }) : DENIED,
  );
}

function named<Call>(calls: ReadonlyMap<string, Call>, name: string): Call {
  const call = calls.get(name);
  if (!call) throw new Refusal(404, 'There is no such call. Reload the page.');
  return call;
}

/**
 * Whether a call comes from the dashboard's own page, or from no browser at all. It does not rely
 * on CORS, which the app may have opened to everyone.
 */
function isSameOrigin({ headers }: IncomingMessage): boolean {
  // A form or a link cannot set a header.
  if (headers['x-pg-queue'] === undefined) return false;
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site === 'same-origin';
  // Browsers leave that header out over plain HTTP. X-Forwarded-Host is no help: a script can set it.
  const { origin, host } = headers;
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host);
}
