import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { bundled, freePort, startProcess, type TestProcess } from '../../test/support/index.js';

/** The shop's source as one file, which needs no build. */
export const fromSource = (): string => bundled(new URL('../src/main.ts', import.meta.url));
export const BUILT = new URL('../dist/main.js', import.meta.url);

/** A running process of the shop, and a client for it. */
export class Shop {
  constructor(
    readonly url: string,
    readonly process: TestProcess,
  ) {}

  /** Resolves once the process is ready. */
  static async start(main: URL | string, env: Record<string, string>): Promise<Shop> {
    const PORT = String(await freePort());
    const child = startProcess(main, { env: { HOST: '127.0.0.1', WORKERS: 'true', PORT, ...env } });
    const shop = new Shop(`http://127.0.0.1:${PORT}`, child);
    await child.until(() => shop.get('/health/ready'), { timeout: 60_000 });
    return shop;
  }

  request(method: string, path: string, body?: unknown): Promise<Response> {
    return fetch(this.url + path, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
  }

  get<T>(path: string): Promise<T> {
    return this.request('GET', path).then(answerOf<T>);
  }

  post<T>(path: string, body?: unknown): Promise<T> {
    return this.request('POST', path, body).then(answerOf<T>);
  }

  /** The server-sent events of a path, collected as they come. */
  async events(
    path: string,
    headers: Record<string, string> = {},
  ): Promise<{ received: unknown[]; ids: string[]; ended: Promise<void> }> {
    const { body } = await fetch(this.url + path, { headers });
    const ids: string[] = [];
    const received: unknown[] = [];
    const collect = async (): Promise<void> => {
      for await (const line of createInterface(Readable.fromWeb(body!))) {
        if (line.startsWith('id: ')) ids.push(line.slice('id: '.length));
        if (line.startsWith('data: ')) received.push(JSON.parse(line.slice('data: '.length)));
      }
    };
    const ended = collect();
    // A stream that nobody waits for breaks when its process is killed.
    ended.catch(() => undefined);
    return { received, ids, ended };
  }
}

async function answerOf<T>(response: Response): Promise<T> {
  const text = await response.text();
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}: ${text}`);
  return text && JSON.parse(text);
}
