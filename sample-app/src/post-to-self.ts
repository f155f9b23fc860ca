import { config } from './config.js';

/** Sends a webhook. The shop plays both ends, so it goes to this process. */
export async function postToSelf(path: string, body: object, signal: AbortSignal): Promise<void> {
  const response = await fetch(`http://127.0.0.1:${config.PORT}${path}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
    redirect: 'error',
    signal,
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`The receiver answered ${response.status}`);
}
