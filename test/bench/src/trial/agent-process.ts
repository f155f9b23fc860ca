import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Operations, Reply, Request } from '../agent/main.js';
import type { Setup } from '../sides/side.js';

/** A child process: each method runs there. */
export type Agent = {
  [Name in keyof Operations]: (
    ...args: Parameters<Operations[Name]>
  ) => Promise<Awaited<ReturnType<Operations[Name]>>>;
};

export function forkAgent(
  setup: Setup,
  nodeOptions: string[],
): { agent: Agent; stop: () => Promise<void> } {
  const child = fork(new URL('../agent/main.js', import.meta.url), [JSON.stringify(setup)], {
    execArgv: ['--no-deprecation', ...nodeOptions],
    serialization: 'advanced',
  });
  const exited = once(child, 'exit');
  const pending = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  const ended = new Error(`The process of ${setup.side} ended early.`);
  child.on('message', ([id, value]: Reply) => {
    pending.get(id)!.resolve(value);
    pending.delete(id);
  });
  child.on('exit', () => pending.forEach((call) => call.reject(ended)));

  let lastId = 0;
  const call = (name: keyof Operations, args: unknown[]): Promise<unknown> =>
    new Promise((resolve, reject) => {
      if (!child.connected) return reject(ended);
      pending.set(++lastId, { resolve, reject });
      child.send([lastId, name, args] satisfies Request);
    });

  return {
    agent: new Proxy({} as Agent, {
      // Without the exception for `then`, an agent would pass for a promise.
      get: (_, name: keyof Operations | 'then') =>
        name === 'then' ? undefined : (...args: unknown[]) => call(name, args),
    }),
    async stop() {
      // A plain exit lets it write its profile.
      if (child.connected) child.disconnect();
      const force = setTimeout(() => child.kill('SIGKILL'), 20_000);
      await exited;
      clearTimeout(force);
    },
  };
}
