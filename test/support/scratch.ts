import { chownSync, mkdtempSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { disposable } from './cleanup.js';
import { hireJanitor } from './janitor.js';
import type { Account } from './programs.js';
import { ROOT } from './repository.js';

export interface Scratch {
  path: string;
  remove(): Promise<void>;
}

/** A temporary folder that cannot outlive this process. `stop` runs in it just before it goes. */
export function createScratch(options: { owner?: Account; stop?: string[] } = {}): Scratch {
  const { owner, stop = ['true'] } = options;
  const path = mkdtempSync(join(tmpdir(), 'pg-queue-'));
  if (owner) chownSync(path, owner.uid, owner.gid);
  const janitor = hireJanitor('"$@"; cd /; rm -rf "$0"', [path, ...stop], { ...owner, cwd: path });
  return { path, remove: disposable(janitor.run) };
}

/** A temporary folder whose files can import this checkout's dependencies. */
export function createModuleFolder(): string {
  const { path } = createScratch();
  symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  return path;
}
