import type { Replies } from '../../src/api/reads.js';
import type { Outcomes, WriteName } from '../../src/api/writes.js';
import { serverClock } from './format.js';

/** A value as it arrives in JSON. */
type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type ReadName = keyof Replies;
export type Reply<Name extends ReadName> = Wire<Replies[Name]>;
export type QueueStats = Reply<'queues'>[number];
export type Job = NonNullable<Reply<'job'>>;
export type JobRow = Reply<'jobs'>['jobs'][number];

/** Whether a job is cancelled while its handler goes on. */
export const isStopping = (job: Pick<Job, 'state' | 'endedAt'>): boolean =>
  job.state === 'cancelled' && job.endedAt === null;

/** Node refuses a request whose headers are over 16 KiB, and the cookies need room too. */
const MOST_INPUT = 12_000;
/** A connection that has gone silent is given up, so that the next read can make a new one. */
const READ_TIMEOUT_MS = 30_000;

const { dataset } = document.documentElement;
export const settings = {
  readOnly: dataset.readOnly === 'true',
  redacted: dataset.redacted === 'true',
};

let isFresh = false;

/** The reads that `start` begins pass the server's cache, which may be of a process that missed a change. */
export function afresh<T>(start: () => T): T {
  isFresh = true;
  const started = start();
  isFresh = false;
  return started;
}

async function call(
  method: string,
  name: string,
  input: object,
  signal?: AbortSignal,
  body?: string,
): Promise<Response> {
  const url = new URL(location.href);
  // An address with a password in it cannot be fetched. The browser sends it regardless.
  url.username = url.password = '';
  url.searchParams.set('call', name);
  // Not in the address, which access logs record: a search is often for a customer's data.
  const encoded = encodeURIComponent(JSON.stringify(input));
  if (encoded.length > MOST_INPUT) throw new Error('That is too long to send from this page.');
  const headers = { 'x-pg-queue': isFresh ? 'fresh' : '1', 'x-pg-queue-input': encoded };
  const init: RequestInit = {
    method,
    signal,
    headers,
    body,
    cache: 'no-store',
    redirect: 'manual',
  };
  const response = await fetch(url, init).catch(() => {
    const doubt = method === 'POST' ? ' The change may or may not have been made.' : '';
    throw new Error(`The server cannot be reached.${doubt}`);
  });
  const now = response.headers.get('x-pg-queue-now');
  if (now) serverClock.aheadMs = Number(now) - Date.now();
  if (response.ok) return response;

  const { error, message } = await response.json().catch(() => ({}));
  // The app's own guards answer in Nest's format, or redirect to a login page.
  if (response.type === 'opaqueredirect' || (message && [401, 403].includes(response.status))) {
    throw new Error('Access is denied. Reload the page to sign in.');
  }
  throw new Error(String(message ?? error ?? `The server answered ${response.status}.`), {
    cause: response.status,
  });
}

export async function read<Name extends ReadName>(
  name: Name,
  input: object,
  signal?: AbortSignal,
): Promise<Reply<Name>> {
  const signals = [AbortSignal.timeout(READ_TIMEOUT_MS), ...(signal ? [signal] : [])];
  return (await call('GET', name, input, AbortSignal.any(signals))).json();
}

export const REFRESH_EVENT = 'refresh';

/** Reads all that is on screen again. */
export function refreshAll(): void {
  afresh(() => dispatchEvent(new Event(REFRESH_EVENT)));
}

interface WriteOptions {
  /** A payload as it was typed. It is sent as the body, since it may not fit a header. */
  json?: string;
  onProgress?: (changed: number) => void;
  signal?: AbortSignal;
}

/** Changes something. All that is on screen is then read again. */
export async function write<Name extends WriteName>(
  name: Name,
  input: object,
  { json, onProgress, signal }: WriteOptions = {},
): Promise<Outcomes[Name]> {
  try {
    const response = await call('POST', name, input, signal, json);
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    let last = '';
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (last + chunk.value).split('\n');
      last = lines.pop()!;
      for (const line of lines) onProgress?.(JSON.parse(line).changed);
    }
    const { done, error } = JSON.parse(last || '{"error":"The answer was cut short."}');
    if (error) throw new Error(error);
    return done;
  } finally {
    refreshAll();
  }
}
