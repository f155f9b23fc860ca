import { spawn, type SpawnOptions } from 'node:child_process';
import type { Socket } from 'node:net';

export interface Janitor {
  /** Runs the script now, and waits for it. */
  run(): Promise<unknown>;
  dismiss(): void;
}

/**
 * Runs a shell script when this process ends, however it ends. A shell waits on a pipe from us, and
 * the kernel closes that pipe even after `kill -9`. The shell leaves our process group and our
 * process tree, since task runners kill those whole.
 */
export function hireJanitor(script: string, args: string[], options?: SpawnOptions): Janitor {
  const waitThenRun = `(read -r dismissed <&3 && exit; ${script}) &`;
  const shell = spawn('sh', ['-c', waitThenRun, ...args], {
    ...options,
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
  });
  const pipe = (shell.stdio[3] as Socket).on('error', () => undefined);
  const finished = new Promise((resolve) => pipe.once('close', resolve));
  pipe.resume().unref();
  return {
    run: () => {
      pipe.ref().end();
      return finished;
    },
    dismiss: () => void pipe.end('\n'),
  };
}
