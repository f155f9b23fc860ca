import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';

export interface Janitor {
  /** Runs the script now, and waits for it. */
  run(): Promise<unknown>;
  dismiss(): void;
}

/**
 * Runs a shell script when this process ends, however it ends. A detached shell waits on a pipe
 * from us, and the kernel closes that pipe even after `kill -9`.
 */
export function hireJanitor(script: string, args: string[], options?: SpawnOptions): Janitor {
  const waitThenRun = `trap "" INT TERM HUP; read -r dismissed && exit; ${script}`;
  const shell = spawn('sh', ['-c', waitThenRun, ...args], {
    ...options,
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const exited = once(shell, 'exit');
  const pipe = shell.stdin as Socket;
  shell.unref();
  pipe.unref();
  return {
    run: () => {
      shell.ref();
      pipe.end();
      return exited;
    },
    dismiss: () => void pipe.end('\n'),
  };
}
