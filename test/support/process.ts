import { execFileSync, spawn, type ChildProcess, type Serializable } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { disposable } from './cleanup.js';
import { hireJanitor } from './janitor.js';
import type { Account } from './programs.js';
import { ROOT } from './repository.js';
import { createModuleFolder } from './scratch.js';
import { until } from './until.js';

const LOADER = new URL('../../scripts/typescript/register.js', import.meta.url).href;

export interface ProcessOptions {
  args?: string[];
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  owner?: Account;
  /** Shows the output as it comes instead of keeping it. */
  inheritOutput?: boolean;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A child process that is killed at clean-up, or when this process ends. */
export class TestProcess<Message = unknown> {
  /** Everything that the child has passed to `process.send`. */
  readonly messages: Message[] = [];
  /** Its stdout and stderr so far. */
  output = '';
  /** Set once it has ended. */
  exit?: Exit;
  readonly exited: Promise<Exit>;
  readonly pid: number;

  constructor(readonly child: ChildProcess) {
    this.pid = child.pid!;
    child.on('message', (message) => this.messages.push(message as Message));
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => (this.output += text));
    }
    const janitor = hireJanitor('kill -9 "$0"', [String(this.pid)]);
    child.once('exit', janitor.dismiss);
    this.exited = new Promise((resolve) => {
      child.once('close', (code, signal) => resolve((this.exit = { code, signal })));
    });
    disposable(() => this.kill());
  }

  /** A message to a child that has just died is dropped. */
  send(message: Serializable): void {
    this.child.send(message, () => undefined);
  }

  /** The first message, past or future, that equals `expected` or that it accepts. */
  async message(expected: string | ((message: Message) => unknown)): Promise<Message> {
    const accepts = typeof expected === 'string' ? (m: Message) => m === expected : expected;
    await this.until(() => this.messages.some(accepts));
    return this.messages.find(accepts)!;
  }

  /** Like `until`, but fails as soon as the child ends, and with its output. */
  async until(condition: () => unknown, options?: { timeout: number }): Promise<void> {
    let met: unknown;
    const metOrEnded = async (): Promise<unknown> => {
      const ended = this.exit;
      met = await (async () => condition())().catch(() => false);
      return met || ended;
    };
    await until(metOrEnded, options).catch(() => undefined);
    if (met) return;
    const what = this.exit ? `ended with ${JSON.stringify(this.exit)}` : 'took too long';
    throw new Error(`Process ${this.pid} ${what}. Its output:\n${this.output}`);
  }

  /** Sends a signal, and waits for the process to end. */
  kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<Exit> {
    this.child.kill(signal);
    return this.exited;
  }

  freeze(): void {
    this.child.kill('SIGSTOP');
  }

  thaw(): void {
    this.child.kill('SIGCONT');
  }
}

/** Runs a program, such as a server that a test needs. */
export function startProgram(program: string, options: ProcessOptions = {}): TestProcess {
  return new TestProcess(launch(program, options.args ?? [], options, 'ignore'));
}

/** Runs a TypeScript or JavaScript file in Node, with an IPC channel. Nothing has to be built. */
export function startProcess<Message = unknown>(
  file: URL | string,
  options: ProcessOptions = {},
): TestProcess<Message> {
  const path = typeof file === 'string' ? file : fileURLToPath(file);
  const loader = path.endsWith('.ts') ? ['--import', LOADER] : [];
  const args = [...loader, path, ...(options.args ?? [])];
  return new TestProcess(launch(process.execPath, args, options, 'ipc'));
}

/**
 * A TypeScript program compiled with its libraries, which then starts sooner. The
 * files of a run share it. `checkout` gives the folder with its packages, if `version` is not ours.
 */
export function bundled(file: URL, version = '', checkout = (): string => ROOT): string {
  const bundles = (process.env.TEST_BUNDLES ??= createModuleFolder());
  const program = join(bundles, `${hash('sha1', file.href + version)}.mjs`);
  if (!existsSync(program)) {
    // Another spec may be compiling the same program, and must not start half a file.
    const output = `${program}.${process.pid}`;
    const script = join(ROOT, 'scripts/typescript/bundle.js');
    execFileSync(process.execPath, [script, fileURLToPath(file), output, checkout()]);
    renameSync(output, program);
  }
  return program;
}

function launch(
  program: string,
  args: string[],
  options: ProcessOptions,
  channel: 'ipc' | 'ignore',
): ChildProcess {
  const output = options.inheritOutput ? 'inherit' : 'pipe';
  return spawn(program, args, {
    ...options.owner,
    cwd: options.cwd,
    env: { ...process.env, ...options.env },
    stdio: ['ignore', output, output, channel],
  });
}
