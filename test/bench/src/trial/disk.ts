import { closeSync, fdatasyncSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { createScratch, ensureProgram } from '../../../support/index.js';
import { times } from '../../../support/times.js';
import { median, now } from '../measure.js';

/** The machine's own disk, or that disk with `ADDED_FLUSH_MS` added to each of Postgres's flushes. */
export type Disk = 'own' | 'slow';

/** About what a cloud volume takes to flush. */
export const ADDED_FLUSH_MS = 1;

/** The start of a command line that delays each `fdatasync` of a program and its children. */
export async function withSlowFlushes(): Promise<string[]> {
  return [
    // The tracer outlives the command, so it must not keep the command's output open.
    ...['sh', '-c', 'exec "$@" >/dev/null 2>&1', 'sh'],
    await ensureProgram('strace', { apt: 'strace' }),
    ...['--daemonize', '--follow-forks', '--seccomp-bpf', '--output=/dev/null'],
    // strace stops a new process at every system call until it makes a traced one, which would slow
    // a backend that only reads or listens. Each backend calls setsid as it starts.
    '--trace=fdatasync,setsid',
    `--inject=fdatasync:delay_exit=${ADDED_FLUSH_MS * 1000}`,
  ];
}

/** How long the disk that holds the servers takes to write and flush one page. */
export async function measureFlushMs(): Promise<number> {
  const scratch = createScratch();
  const file = openSync(join(scratch.path, 'page'), 'w');
  const page = Buffer.alloc(8192, 1);
  const flushes = times(200, () => {
    const startedAt = now();
    writeSync(file, page, 0, page.length, 0);
    fdatasyncSync(file);
    return now() - startedAt;
  });
  closeSync(file);
  await scratch.remove();
  return median(flushes);
}
