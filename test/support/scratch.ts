import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { disposable } from './cleanup.js';
import type { Account } from './programs.js';

export interface Scratch {
  path: string;
  remove(): Promise<void>;
}

/**
 * A temporary folder that cannot outlive this process. A detached shell waits on a pipe from us;
 * when the pipe closes, even by `kill -9`, it runs `stop` inside the folder and removes it.
 */
export function createScratch(options: { owner?: Account; stop?: string[] } = {}): Scratch {
  const { owner, stop = ['true'] } = options;
  const path = mkdtempSync(join(tmpdir(), 'pg-queue-'));
  if (owner) chownSync(path, owner.uid, owner.gid);

  const script = 'trap "" INT TERM HUP; read -r _; "$@"; cd /; rm -rf "$0"';
  const janitor = spawn('sh', ['-c', script, path, ...stop], {
    ...owner,
    cwd: path,
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const exited = once(janitor, 'exit');
  janitor.unref();
  (janitor.stdin as Socket).unref();

  const remove = disposable(() => {
    janitor.ref();
    janitor.stdin.end();
    return exited;
  });
  return { path, remove };
}
